"""What a TIFF says about its pixels, in Aperio's, Leica's, OME's, ImageJ's or plain tags."""

import re
from typing import Any
from xml.etree import ElementTree

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from wsiseg.slides.pixel_size import micrometres
from wsiseg.slides.samples import FLUOROPHORES
from wsiseg.slides.source import Imaging
from wsiseg.slides.tiff_pyramid import channel_pages, leica_pixel_sizes

RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "µm"}
FORMATS = {"svs": "Aperio SVS", "qpi": "Akoya QPTIFF", "scn": "Leica SCN"}
# Bio-Formats copies Zeiss's name for transmitted light into `Fluor`.
TRANSMITTED = re.compile(r"bright ?field|transmi|^TL\b|^BF\b", re.IGNORECASE)


def has_alpha(page: Any) -> bool:
    """Other extra samples are padding or further channels."""
    return bool(page.extrasamples) and page.extrasamples[0] != EXTRASAMPLE.UNSPECIFIED


class TiffMetadata:
    def __init__(self, series: Any) -> None:
        self._series, self._page, self._file = series, series.keyframe, series.parent
        self._ome = ElementTree.fromstring(self._file.ome_metadata or "<OME/>")
        # By size and name, since the XML may also describe images that this file does not hold.
        size = f"[@SizeX='{self._page.imagewidth}'][@SizeY='{self._page.imagelength}']"
        images = [
            image
            for image in self._ome.findall("{*}Image")
            if image.find("{*}Pixels" + size) is not None
        ]
        images.sort(key=lambda image: image.get("Name", "") != series.name)
        self._image = images[0] if images else ElementTree.Element("Image")
        self._pixels = next((it.attrib for it in self._image.iterfind("{*}Pixels")), {})
        self._channels = [it.attrib for it in self._image.iterfind("{*}Pixels/{*}Channel")]

    @property
    def format(self) -> str:
        return "OME-TIFF" if self._pixels else FORMATS.get(self._series.kind, "TIFF")

    @property
    def channel_names(self) -> list[str]:
        return [channel.get("Name", "") for channel in self._channels]

    @property
    def imaging(self) -> Imaging:
        page = self._page
        is_multiplex = self._series.kind == "qpi" and channel_pages(self._series) > 1
        if is_multiplex or any(map(_is_fluorescent, self._channels)):
            return "fluorescence"
        if page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE):
            return "colour" if channel_pages(self._series) in (1, 3) else "fluorescence"
        channels = channel_pages(self._series) * (page.samplesperpixel - has_alpha(page))
        # Three unnamed channels may be either; the survey tells by whether the background is dark.
        return "greyscale" if channels == 1 else "colour" if channels == 3 else "fluorescence"

    @property
    def declared_bits(self) -> int:
        largest = self._page.tags.valueof("MaxSampleValue", 2**self._page.bitspersample - 1)
        return int(self._pixels.get("SignificantBits", 0)) or int(np.max(largest)).bit_length()

    @property
    def magnification(self) -> float | None:
        objectives = {
            objective.get("ID"): float(objective.get("NominalMagnification", 0))
            for objective in self._ome.iterfind("{*}Instrument/{*}Objective")
        }
        used = (objectives.get(it.get("ID")) for it in self._image.iterfind("{*}ObjectiveSettings"))
        return self._aperio_number("AppMag") or next(used, None) or None

    def pixel_size(self) -> tuple[tuple[float, float] | None, str, bool]:
        """The (x, y) µm/px, where it was found, and whether it is one pixel per unit."""
        if (mpp := self._aperio_number("MPP")) is not None:
            return (mpp, mpp), "Aperio MPP field", False
        if self._series.kind == "scn":
            return leica_pixel_sizes(self._file)[self._page.index], "Leica view size", False
        if {"PhysicalSizeX", "PhysicalSizeY"} <= self._pixels.keys():
            sizes = [float(self._pixels[f"PhysicalSize{axis}"]) for axis in "XY"]
            units = [self._pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "XY"]
            return micrometres(sizes, units), "OME PhysicalSize", False
        imagej = self._file.imagej_metadata or {}
        unit = imagej.get("unit") or RESOLUTION_UNITS.get(self._page.resolutionunit, "")
        fractions = [self._page.tags.valueof(f"{axis}Resolution", (0, 1)) for axis in "XY"]
        if not all(pixels for pixels, _ in fractions):
            return None, "", False
        sizes = [length / pixels for pixels, length in fractions]
        units = [unit, imagej.get("yunit", unit)]
        return micrometres(sizes, units), "TIFF resolution tags", sizes == [1, 1]

    def _aperio_number(self, key: str) -> float | None:
        # Scanners in some locales write a decimal comma.
        number = r"-?\d*[.,]?\d+(?:[eE][-+]?\d+)?"
        found = re.findall(rf"\|\s*{key}\s*=\s*({number})", self._page.description)
        return float(found[-1].replace(",", ".")) if found else None


def _is_fluorescent(channel: dict[str, str]) -> bool:
    method = channel.get("IlluminationType", "") + channel.get("ContrastMethod", "")
    said = (channel.get(key, "") for key in ("Name", "Fluor", "IlluminationType", "ContrastMethod"))
    if any(map(TRANSMITTED.search, said)) and "fluorescence" not in method.lower():
        return False
    return bool(
        FLUOROPHORES.search(channel.get("Name", ""))
        or channel.get("Fluor")
        or float(channel.get("ExcitationWavelength", 0))
        or "fluorescence" in method.lower()
    )

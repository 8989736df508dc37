"""Mammograms in DICOM. Of the header, only what describes the pixels is ever passed on."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import imagecodecs
import numpy as np

from wsiseg.errors import SlideError
from wsiseg.geometry import Array, Region
from wsiseg.slides.pixel_size import micrometres
from wsiseg.slides.samples import stretched
from wsiseg.slides.source import Header, Level, check_size

if TYPE_CHECKING:
    from pydicom import Dataset

TILE_PX = 1024
# Digital mammography, computed and digital radiography, and digitised film.
MODALITIES = ("MG", "CR", "DX", "RG", "OT")
# The lossless JPEG and JPEG-LS syntaxes, for which pydicom would need a plug-in.
DECODERS = {
    **dict.fromkeys(["1.2.840.10008.1.2.4.57", "1.2.840.10008.1.2.4.70"], "jpeg_decode"),
    **dict.fromkeys(["1.2.840.10008.1.2.4.80", "1.2.840.10008.1.2.4.81"], "jpegls_decode"),
}


class RadiographSource:
    """Decodes on opening. Dense tissue is bright, whichever way the file stores it."""

    def __init__(self, path: Path) -> None:
        import pydicom

        # pydicom's warnings quote the values that they are about, which may be the patient's.
        with warnings.catch_warnings(action="ignore"):
            file = pydicom.dcmread(path, defer_size="1 MB")
            _check_kind(file)
            check_size(Level(file.Columns, file.Rows, file.Columns, file.Rows))
            self._grey = _grey_levels(file)
            mpp, mpp_source = _pixel_size(file)
        self._range = 0.0, float(self._grey.max())
        self.header = Header(
            format="DICOM",
            levels=(Level(file.Columns, file.Rows, TILE_PX, TILE_PX),),
            files=(path,),
            mpp=mpp,
            mpp_source=mpp_source,
            imaging="X-ray",
        )

    def tile(self, level: int, tile: Region) -> Array | None:
        return stretched(self._grey[tile.slices], *self._range)

    def grey_tile(self, level: int, tile: Region) -> Array | None:
        return self._grey[tile.slices]

    def close(self) -> None:
        self._grey = np.empty((0, 0), np.float32)


def _check_kind(file: Dataset) -> None:
    is_grey = file.get("PhotometricInterpretation") in ("MONOCHROME1", "MONOCHROME2")
    if not is_grey or file.get("Modality") not in MODALITIES or "PixelData" not in file:
        raise SlideError(
            "it is DICOM, but damaged or not a whole-slide microscopy image or a mammogram"
        )
    if int(file.get("NumberOfFrames") or 1) > 1:
        raise SlideError(
            f"it is a stack of {file.NumberOfFrames} images, as in tomosynthesis; save one plane"
        )


def _grey_levels(file: Dataset) -> Array:
    """From 0 upwards. The display window is left out, because it clips the densest tissue."""
    from pydicom.encaps import generate_frames
    from pydicom.pixels.processing import apply_modality_lut

    decoder = DECODERS.get(file.file_meta.TransferSyntaxUID)
    if decoder and not file.PixelRepresentation:
        frame = next(generate_frames(file.PixelData, number_of_frames=1))
        # An odd length is padded after the end marker. JPEG decoders make up what was cut off.
        if b"\xff\xd9" not in frame[-4:]:
            raise SlideError("its pixels are truncated")
        stored = getattr(imagecodecs, decoder)(frame).reshape(file.Rows, file.Columns)
    else:
        stored = file.pixel_array
    grey: Array = apply_modality_lut(stored, file).astype(np.float32)
    if file.PhotometricInterpretation == "MONOCHROME1":
        grey = -grey
    grey -= grey.min()
    return grey


def _pixel_size(file: Dataset) -> tuple[tuple[float, float] | None, str]:
    """In the breast, where the file says how much larger its shadow on the detector is."""
    calibrated, on_detector = file.get("PixelSpacing"), file.get("ImagerPixelSpacing")
    enlargement = float(file.get("EstimatedRadiographicMagnificationFactor") or 1)
    if calibrated and calibrated != on_detector:
        spacing, enlargement, source = calibrated, 1.0, "Pixel Spacing"
    elif on_detector:
        spacing, source = on_detector, "Imager Pixel Spacing"
    else:
        spacing, source = file.get("NominalScannedPixelSpacing"), "Nominal Scanned Pixel Spacing"
    if np.size(spacing) != 2 or not enlargement > 0:
        return None, ""
    if enlargement != 1:
        source += f" at a magnification of {enlargement:g}"
    # The distance between rows comes first.
    sizes = [float(millimetres) / enlargement for millimetres in reversed(spacing)]
    return micrometres(sizes, ["mm", "mm"]), f"DICOM {source}"

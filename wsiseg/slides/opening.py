"""Chooses the reader for a file, and says plainly why when there is none."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import openslide
import tifffile

from wsiseg.errors import SlideError, WsisegError, one_line
from wsiseg.slides.codestreams import is_subsampled_jpeg_2000
from wsiseg.slides.deepzoom import DeepZoomSource
from wsiseg.slides.deepzoom_folder import is_tile_folder, why_no_slide
from wsiseg.slides.formats import CZI_MAGIC, PICTURE_MAGIC, TIFF_MAGIC, magic_of, why_unread
from wsiseg.slides.location import Location, Url, location
from wsiseg.slides.multifile import dicom_series, files_of, is_dicom, is_zarr
from wsiseg.slides.picture import PictureSource
from wsiseg.slides.pixel_size import choose_pixel_size, doubt_about
from wsiseg.slides.radiograph import RadiographSource
from wsiseg.slides.remote import RemoteFile, local_copy
from wsiseg.slides.samples import FLUOROPHORES
from wsiseg.slides.slide import Slide
from wsiseg.slides.source import Header, Source, check_size
from wsiseg.slides.stores import NoRanges
from wsiseg.slides.tiff import TiffSource, open_tiff
from wsiseg.slides.tiff_checks import check_complete
from wsiseg.slides.vendor import VendorSource
from wsiseg.slides.ventana import VentanaSource, has_unusual_joints
from wsiseg.slides.vsi import VsiSource

NDPI_FILTER_TAG = 65434
# Ventana describes its overlapping tiles there.
XMP_TAG = 700
SEVERAL_FILES = (".mrxs", ".vsi", ".vms", ".vmu", ".dzi", ".zarr")
# What these libraries log about a damaged file is raised here as one clear error.
for library in ("tifffile", "imagecodecs", "czifile"):
    logging.getLogger(library).addHandler(logging.NullHandler())


def open_slide(path: str | Path, mpp: float | None = None, needs_scale: bool = True) -> Slide:
    """Open a slide or picture.

    Parameters
    ----------
    path
        A file, or an http(s), s3 or gs URL.
    mpp
        Its own µm/px, in place of the file's.
    needs_scale
        Without it, a picture with no usable pixel size opens too, measured in pixels.

    Returns
    -------
    Slide

    Examples
    --------
    >>> rgb = open_slide("a.svs").read(Region(0, 0, 512, 512), mpp=2)  # doctest: +SKIP
    """
    place = location(path)
    try:
        return open_at(place, mpp, None, needs_scale)
    except SlideError as error:
        raise SlideError(f"{place}: {error}") from error


def open_at(
    path: Location, stated_mpp: float | None, fallback_mpp: float | None, needs_scale: bool = True
) -> Slide:
    """As `open_slide`, for callers that name the slide themselves."""
    source = open_source(path)
    try:
        slide = Slide(path, source, *choose_pixel_size(source.header, stated_mpp, fallback_mpp))
        if needs_scale:
            slide.check_scale()
        return slide
    except SlideError:
        source.close()
        raise


def open_source(path: Location) -> Source:
    try:
        source = _remote_reader(path) if isinstance(path, Url) else _reader_for(path)
    except WsisegError:
        raise
    except PermissionError as error:
        raise SlideError("permission to read it is denied") from error
    except Exception as error:  # Parsers of damaged headers fail in every way.
        raise SlideError(f"the file is truncated or damaged ({one_line(error)})") from error
    try:
        for level in source.header.levels:
            check_size(level)
    except SlideError:
        source.close()
        raise
    return source


def slide_files(path: Location) -> tuple[Location, ...]:
    """As in its header, without running a decoder that may crash."""
    if isinstance(path, Url):
        return (path,)
    if not (path.is_dir() or path.suffix.lower() == ".dzi"):
        return files_of(path)
    source = open_source(path)
    source.close()
    return source.header.files


def _remote_reader(url: Url) -> Source:
    several = "its format has several files, which cannot be read from a URL; copy them here"
    if url.suffix.lower() in SEVERAL_FILES:
        raise SlideError(several)
    with suppress(NoRanges):
        file = RemoteFile(url)
        if file.read(4).startswith(TIFF_MAGIC) and _is_read_in_parts(file):
            return TiffSource(file)
    if dicom_series(copy := local_copy(url)):
        raise SlideError(several)
    source = _reader_for(copy)
    source.header = replace(source.header, files=(url,))
    return source


def _is_read_in_parts(file: RemoteFile) -> bool:
    """A tiled TIFF whose meaning does not depend on OpenSlide."""
    with open_tiff(file) as tiff:
        page = tiff.pages.first
        is_vendors = any([tiff.is_ndpi, tiff.is_scn, tiff.is_bif, tiff.is_philips])
        overlaps = XMP_TAG in page.tags or page.software.startswith("MedScan")
        return page.is_tiled and not (is_vendors or overlaps or _has_subsampled_jpeg_2000(tiff))


def _reader_for(path: Path) -> Source:
    if is_zarr(path):
        from wsiseg.slides.zarr_image import ZarrSource

        return ZarrSource(path)
    if not path.exists():
        raise SlideError("no such file")
    if is_tile_folder(path):
        raise SlideError(why_no_slide(path))
    if not path.is_file():
        raise SlideError("it is not a regular file")
    if not (magic := magic_of(path)) and path.suffix.lower() != ".mrxs":
        raise SlideError("the file is empty")
    if path.suffix.lower() == ".dzi":
        return DeepZoomSource(path)
    if path.suffix.lower() == ".vsi":
        return VsiSource(path)
    if magic == CZI_MAGIC:
        from wsiseg.slides.czi import CziSource

        return CziSource(path)
    if dicom_series(path):
        from wsiseg.slides.dicom import DicomSource

        return DicomSource(path)
    vendor = openslide.OpenSlide.detect_format(path)
    if magic.startswith(TIFF_MAGIC):
        return _tiff_reader(path, vendor)
    if vendor and vendor != "dicom":
        return VendorSource(path)
    # An MRXS file is itself a JPEG preview, which must never pass for the slide.
    if path.suffix.lower() == ".mrxs":
        raise SlideError(f"its data folder, {path.stem}/ with Slidedat.ini, is not beside it")
    if magic.startswith(PICTURE_MAGIC):
        return PictureSource(path)
    if is_dicom(path):
        return RadiographSource(path)
    raise SlideError(why_unread(path))


def _tiff_reader(path: Path, vendor: str | None) -> Source:
    if vendor in (None, "generic-tiff", "dicom"):
        return TiffSource(path)
    with tifffile.TiffFile(path) as file:
        if vendor == "aperio" and not _has_subsampled_jpeg_2000(file):
            return TiffSource(path)
        check_complete(file)
        if vendor == "ventana" and has_unusual_joints(file):
            return VentanaSource(path)
        is_filtered = vendor == "hamamatsu" and FLUOROPHORES.search(
            str(file.pages.first.tags.valueof(NDPI_FILTER_TAG, ""))
        )
    try:
        return VendorSource(path, "fluorescence" if is_filtered else "colour")
    except SlideError:
        if vendor != "leica":
            raise
        # OpenSlide takes Versa's macro view, which does not span the glass, for a second scan.
        return TiffSource(path)


def _has_subsampled_jpeg_2000(file: tifffile.TiffFile) -> bool:
    """OpenSlide rounds its colours, where OpenJPEG cuts them off."""
    if (page := file.pages.first).compression != tifffile.COMPRESSION.APERIO_JP2000_YCBC:
        return False
    file.filehandle.seek(max(page.dataoffsets))
    return is_subsampled_jpeg_2000(file.filehandle.read(256))


@dataclass(frozen=True)
class SlideInfo:
    """What `wsiseg info` prints. `problem` says why the pixel size cannot be used, if so."""

    path: Location
    header: Header
    problem: str | None


def info(path: str | Path) -> SlideInfo:
    """Describe a slide from its header, whether or not its pixel size can be believed."""
    place = location(path)
    try:
        source = open_source(place)
    except SlideError as error:
        raise SlideError(f"{place}: {error}") from error
    source.close()
    return SlideInfo(place, source.header, doubt_about(source.header))

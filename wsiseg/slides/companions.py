"""Formats in which one slide is several files."""

import configparser
from functools import lru_cache
from pathlib import Path

WHOLE_SLIDE_DICOM = "1.2.840.10008.5.1.4.1.1.77.1.6"


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def is_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def dicom_series(path: Path) -> str | None:
    """The id that all the files of one DICOM slide share, or None for any other file."""
    try:
        return _dicom_series(path, path.stat().st_mtime_ns) if is_dicom(path) else None
    except Exception:  # A damaged file stands alone, and opening it gives the reason.
        return None


@lru_cache(maxsize=8192)
def _dicom_series(path: Path, _modified: int) -> str | None:
    import pydicom

    tags = ["SOPClassUID", "SeriesInstanceUID"]
    header = pydicom.dcmread(path, stop_before_pixels=True, specific_tags=tags)
    return str(header.SeriesInstanceUID) if header.SOPClassUID == WHOLE_SLIDE_DICOM else None


def files_of(path: Path) -> tuple[Path, ...]:
    """Every file that holds pixels of this slide."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return path, *sorted(file for file in path.with_suffix("").iterdir() if file.is_file())
    if suffix in (".vms", ".vmu"):
        index = configparser.ConfigParser(interpolation=None, strict=False)
        index.read(path, encoding="latin-1")
        named = (path.parent / value for section in index.values() for value in section.values())
        return path, *sorted(file for file in named if file.is_file())
    if series := dicom_series(path):
        return tuple(sorted(file for file in path.parent.iterdir() if dicom_series(file) == series))
    return (path,)

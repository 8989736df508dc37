"""Formats in which one slide is several files."""

import configparser
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

WHOLE_SLIDE_DICOM = "1.2.840.10008.5.1.4.1.1.77.1.6"
SERIES_TAG = 0x0020_000E


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def is_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def is_dicom_mammogram(path: Path) -> bool:
    try:
        return is_dicom(path) and _dicom_fields(path, ["Modality"], SERIES_TAG) == ["MG"]
    except Exception:  # Damaged, and with nothing in its name to say that it is an image.
        return False


def dicom_series(path: Path) -> str | None:
    """The id that all the files of one DICOM slide share, or None for any other file."""
    try:
        return _dicom_series(path, path.stat().st_mtime_ns) if is_dicom(path) else None
    except Exception:  # A damaged file stands alone, and opening it gives the reason.
        return None


@lru_cache(maxsize=8192)
def _dicom_series(path: Path, _modified: int) -> str | None:
    kind, series = _dicom_fields(path, ["SOPClassUID", "SeriesInstanceUID"], SERIES_TAG)
    return str(series) if series and kind == WHOLE_SLIDE_DICOM else None


def _dicom_fields(path: Path, names: list[str], last_tag: int) -> list[Any]:
    """Reads no further than it must: a header can list every one of a million frames."""
    from pydicom.filereader import read_partial

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        header = read_partial(file, stop_when=lambda tag, *_: tag > last_tag)
        return [header.get(name) for name in names]


def dicom_levels(files: tuple[Path, ...]) -> list[Path]:
    """Those that hold the scan, and not the label or overview."""
    return [
        it for it in files if "VOLUME" in (_dicom_fields(it, ["ImageType"], SERIES_TAG)[0] or ())
    ]


def vsi_folder(path: Path) -> Path:
    return path.with_name(f"_{path.stem}_")


def _read_ini(path: Path) -> configparser.ConfigParser:
    index = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
    index.read_string(path.read_text("utf-8-sig", errors="surrogateescape"))
    return index


def _mrxs_size(index: configparser.ConfigParser) -> tuple[int, int]:
    finest = index[index["HIERARCHICAL"]["HIER_0_VAL_0_SECTION"]]
    # A scan saved at a lower resolution joins several camera images into each stored one.
    joined = 2 ** min(int(finest["IMAGE_CONCAT_FACTOR"]), 4)
    width = int(index["GENERAL"]["IMAGENUMBER_X"]) * int(finest["DIGITIZER_WIDTH"])
    height = int(index["GENERAL"]["IMAGENUMBER_Y"]) * int(finest["DIGITIZER_HEIGHT"])
    return width // joined, height // joined


def claimed_sizes(path: Path) -> list[tuple[int, int]]:
    """The level sizes in px that an MRXS slide claims, found without opening it."""
    if path.suffix.lower() == ".mrxs":
        try:
            return [_mrxs_size(_read_ini(path.with_suffix("") / "Slidedat.ini"))]
        except configparser.Error, KeyError, TypeError, ValueError:
            return []  # Whether such an index can be used is for OpenSlide to say.
    return []


def files_of(path: Path) -> tuple[Path, ...]:
    """Every file that holds pixels of this slide."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs":
        return path, *sorted(file for file in path.with_suffix("").iterdir() if file.is_file())
    if suffix == ".vsi":
        return path, *sorted(vsi_folder(path).rglob("*.ets"))
    if suffix in (".vms", ".vmu"):
        values = (value for section in _read_ini(path).values() for value in section.values())
        named = (path.parent / value for value in values if value)
        return path, *sorted(file for file in named if file.is_file())
    if series := dicom_series(path):
        return tuple(sorted(file for file in path.parent.iterdir() if dicom_series(file) == series))
    return (path,)

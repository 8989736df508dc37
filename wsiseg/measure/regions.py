"""The tumour bed and exclusions that a result keeps."""

from pathlib import Path

from wsiseg.errors import DamagedResult
from wsiseg.measure.assessed import NO_OUTLINES
from wsiseg.results.result import REGIONS_FILES, Result
from wsiseg.results.summary import Summary
from wsiseg.slides.outlines import Outlines
from wsiseg.slides.roles import Drawn, Roles


def stored_regions(folder: Path, earlier: Summary | None, roles: Roles) -> Drawn | None:
    if stored := earlier and earlier.provenance.regions:
        if not (path := folder / Path(stored.file).name).is_file():
            raise DamagedResult(
                f"{path} is missing; give the regions again, or `wsiseg report --clear-regions`"
            )
        return Drawn(path, {**stored.roles, **roles})
    files = (folder / name for name in REGIONS_FILES.values())
    return next((Drawn(file, roles) for file in files if file.is_file()), None)


def stored_outlines(result: Result) -> Outlines:
    drawn = stored_regions(result.folder, result.summary, {})
    return drawn.as_bed(result.frame) if drawn else NO_OUTLINES

"""One slide's work, as a small record that travels to the workers in place of any pixels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from uuid import uuid4

from wsiseg.errors import OtherSlide
from wsiseg.geometry import Array, BoxUm, Region
from wsiseg.methods.base import Foreground, Method
from wsiseg.results.publishing import work_folder
from wsiseg.slides.identity import Stamp, stamp_now
from wsiseg.slides.location import Location
from wsiseg.slides.opening import open_at
from wsiseg.slides.roles import Drawn, Roles
from wsiseg.slides.slide import Slide, Tiles
from wsiseg.watchdog import watched

CHANGED = "the file changed while it was being read"


@dataclass(frozen=True, eq=False)
class SlideJob:
    path: Location
    folder: Path
    tissue: Foreground
    methods: tuple[Method, ...] = ()
    stated_mpp: float | None = None
    fallback_mpp: float | None = None
    # A tumour bed and exclusions in place of those that the result keeps, or none at all.
    bed: Drawn | None = None
    clears_bed: bool = False
    # For the classes of those that it keeps.
    roles: Roles = field(default_factory=dict)
    overwrite: bool = False
    # The stored methods that are to go.
    drop: tuple[str, ...] = ()
    # Why each of the other methods that were asked for cannot run on this slide.
    skipped: Mapping[str, str] = field(default_factory=dict)
    # Of the file when the run began.
    stamp: Stamp | None = None
    block_px: int | None = None
    hang_after_s: float = 120
    # Workers cache by this, so nothing that they hold outlives the run.
    token: str = field(default_factory=lambda: uuid4().hex)

    def __hash__(self) -> int:
        return hash(self.token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SlideJob) and other.token == self.token

    @property
    def work(self) -> Path:
        return work_folder(self.folder)

    @property
    def slide(self) -> Slide:
        return _open(self)

    @property
    def reads_grey(self) -> bool:
        return self.tissue.accepts == "X-ray"

    @property
    def takes_whole_field(self) -> bool:
        """Whether every pixel counts as tissue, since none of the methods needs it found."""
        return bool(self.methods and not self.skipped) and all(
            method.takes_whole_field(self.slide.frame) for method in self.methods
        )

    def without(self, skipped: Mapping[str, str]) -> SlideJob:
        methods = tuple(method for method in self.methods if method.name not in skipped)
        return replace(self, methods=methods, skipped=skipped)

    def require_unchanged(self) -> None:
        if self.stamp and stamp_now(self.path) != self.stamp:
            raise OtherSlide(CHANGED)

    def read(
        self, region: Region, mpp: float, tiles: Tiles | None = None, is_grey: bool = False
    ) -> tuple[Array, dict[BoxUm, str]]:
        slide = self.slide
        with watched(self.hang_after_s) as alive:
            return slide.read_around_damage(region, mpp, alive, is_grey, tiles)


def close_slides() -> None:
    """A slide closes itself once nothing holds it."""
    _open.cache_clear()


@lru_cache(maxsize=2)
def _open(job: SlideJob) -> Slide:
    with watched(job.hang_after_s):
        return open_at(job.path, job.stated_mpp, job.fallback_mpp, needs_scale=False)

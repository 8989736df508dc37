"""What a user's drawn areas are for. A class is known by its whole name, or from the user's map."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import shapely

from wsiseg.errors import UsageError
from wsiseg.slides.annotations import (
    Annotation,
    is_xml,
    read_annotations,
    to_micrometres,
    without_holes,
)
from wsiseg.slides.frame import Frame
from wsiseg.slides.outlines import DrawnArea, Outlines

Role = Literal["bed", "exclude", "tissue", "measure", "skip"]
Roles = Mapping[str, Role]
# Each is matched against the whole of a name in its plain form.
KNOWN: dict[Role, str] = {
    "bed": r"(whole )?tumor|(tumor )?bed|tumor (area|region)",
    "exclude": r"(exclude|excluded|exclusions?|ignore|ignored|art[ei]facts?)( area| region)?"
    r"|ink|folds?|out of focus",
    "tissue": r"tissue",
}
# What drawing programs call an area that nobody has named.
UNCLASSED = r"(region|roi|annotation|annotation group|layer|unclassified)?( ?\d+)?"
# A class that is only measured is remarked on if it may have been meant for more.
NEARLY_KNOWN = r"tumor|\bbed\b|exclu|ignor|art[ei]fact"
TAKEN_FOR: dict[Role, str] = {
    "bed": "as the tumour bed",
    "exclude": "as excluded",
    "tissue": "as the tissue",
    "measure": "only measured, and neither bed nor exclusion (see --role)",
    "skip": "not used",
}
# An unclassed area that covers so much of the picture is QuPath's box around all of it.
WHOLE_IMAGE_SHARE = 0.98
MOST_AREAS = 20_000


def plain_class(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold().replace("tumour", "tumor")))


def plain_roles(roles: Roles) -> dict[str, Role]:
    return {plain_class(name): role for name, role in roles.items()}


def role_of(name: str, given: Roles) -> Role | Literal["unclassed"]:
    """`given` is by plain names."""
    if (plain := plain_class(name)) in given:
        return given[plain]
    for role, pattern in KNOWN.items():
        if re.fullmatch(rf"({pattern})( ?\d+)?", plain):
            return role
    return "unclassed" if re.fullmatch(UNCLASSED, plain) else "measure"


@dataclass(frozen=True)
class Drawn:
    """A file of outlines. One with a tumour bed means the same wherever it is given.

    In any other, unclassed areas are the tissue or the bed, whichever it was given for.
    """

    path: Path
    roles: Roles = field(default_factory=dict)

    @cached_property
    def _annotations(self) -> list[Annotation]:
        return read_annotations(self.path)

    @cached_property
    def _with_roles(self) -> list[tuple[Annotation, str]]:
        drawn = without_holes([each for each in self._annotations if not each.is_detection])
        roles = {name: role_of(name, self.roles) for name in {each.name for each in drawn}}
        if not {*roles.values()} - {"skip"}:
            raise UsageError(f"{self.path} outlines no area to use; cell objects are not regions")
        return [(each, roles[each.name]) for each in drawn]

    @cached_property
    def _by_role(self) -> dict[str, list[Annotation]]:
        by_role = defaultdict(list)
        for each, role in self._with_roles:
            by_role[role].append(each)
        return dict(by_role)

    def _of(self, *roles: str) -> list[shapely.Geometry]:
        return [each.area for role in roles for each in self._by_role.get(role, [])]

    @property
    def has_bed(self) -> bool:
        return "bed" in self._by_role

    @property
    def is_for_measuring(self) -> bool:
        """Whether a result keeps it, even where it was given as the tissue."""
        return self.has_bed or "measure" in self._by_role

    @property
    def roles_used(self) -> dict[str, Role]:
        names = {plain_class(each.name) for each in self._annotations}
        return {name: role for name, role in self.roles.items() if name in names}

    def _for_tissue(self) -> tuple[list[shapely.Geometry], list[shapely.Geometry]]:
        if self.has_bed:
            return self._of("tissue"), []
        return self._of("tissue", "unclassed"), [] if self.is_for_measuring else self._of("exclude")

    def given_as_tissue(self) -> Drawn:
        """So that its unclassed areas stay the tissue when a result keeps it."""
        names = [] if self.has_bed else [it.name for it in self._by_role.get("unclassed", [])]
        return Drawn(self.path, {**self.roles, **plain_roles(dict.fromkeys(names, "tissue"))})

    @property
    def tissue_hash(self) -> str | None:
        """Of the shapes that decide the tissue, however the file spells or orders them."""
        if not any(sides := self._for_tissue()):
            return None
        shapes = [sorted(shapely.to_wkb(shapely.normalize(side)).tolist()) for side in sides]
        return hashlib.sha256(repr((shapes, is_xml(self.path))).encode()).hexdigest()

    def as_tissue(self, frame: Frame) -> Outlines:
        return Outlines(*(self._on_slide(side, frame) for side in self._for_tissue()))

    def as_bed(self, frame: Frame) -> Outlines:
        canvas = _canvas(frame)
        unclassed = [
            area
            for area in self._of("unclassed")
            if self._on_slide([area], frame).intersection(canvas).area
            < WHOLE_IMAGE_SHARE * canvas.area
        ]
        if unclassed and self.has_bed:
            raise UsageError(
                f"{self.path} has a tumour bed, and areas without a class; class them too, "
                "or leave them out with --role '=skip'"
            )
        sides = self._of("bed") + unclassed, self._of("exclude")
        if not (any(sides) or self.is_for_measuring):
            raise UsageError(
                f"{self.path} holds no tumour bed and no exclusion; an unclassed box around the "
                "whole image is neither, and only `segment --regions` takes tissue"
            )
        included, excluded = (self._on_slide(side, frame) for side in sides)
        return Outlines(included, excluded, self._each(frame, {*map(id, unclassed)}), self._caveat)

    @property
    def _caveat(self) -> str:
        plain = {it.name: plain_class(it.name) for it in self._by_role.get("measure", [])}
        doubtful = [
            name
            for name, it in plain.items()
            if it not in self.roles and re.search(NEARLY_KNOWN, it)
        ]
        return f"{_listed(doubtful)}: {TAKEN_FOR['measure']}" if doubtful else ""

    def _each(self, frame: Frame, unclassed_beds: set[int]) -> tuple[DrawnArea, ...]:
        used = [
            (each, "bed" if role == "unclassed" else role)
            for each, role in self._with_roles
            if role not in ("skip", "unclassed") or id(each.area) in unclassed_beds
        ]
        if len(used) > MOST_AREAS:
            raise UsageError(
                f"{self.path} has over {MOST_AREAS:,} areas; merge them, or use --role CLASS=skip"
            )
        return tuple(
            DrawnArea(each.title, each.name, role, self._on_slide([each.area], frame))
            for each, role in used
        )

    def taken_for(self, purpose: Literal["tissue", "bed"]) -> str:
        """Such as "'Tumor' as the tumour bed; cell objects not used"."""
        words = {str(role): text for role, text in TAKEN_FOR.items()}
        words["unclassed"] = TAKEN_FOR["skip" if self.has_bed else purpose]
        if purpose == "bed":
            words["tissue"] = TAKEN_FOR["skip"]
            words["unclassed"] += "" if self.has_bed else ", unless around the whole image"
        parts = [
            f"{_listed(each.name for each in areas)} {words[role]}"
            for role, areas in sorted(self._by_role.items())
        ]
        if any(each.is_detection for each in self._annotations):
            parts.append("cell objects not used")
        return "; ".join(parts)

    def _on_slide(self, areas_px: list[shapely.Geometry], frame: Frame) -> shapely.Geometry:
        areas, canvas = to_micrometres(areas_px, self.path, frame), _canvas(frame)
        if any(area.intersection(canvas).area < area.area / 2 for area in areas):
            raise UsageError(
                f"{self.path} has a region that lies mostly outside the slide's "
                f"{frame.width_px:,} x {frame.height_px:,} px; was it drawn on another slide?"
            )
        return shapely.union_all(areas)


def _canvas(frame: Frame) -> shapely.Geometry:
    grid = frame.grid()
    return shapely.box(0, 0, grid.width_um, grid.height_um)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" if name else "unclassed areas" for name in sorted(set(names)))

"""One output folder, used at random as a laboratory uses it."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import wsiseg
from tests.batch.laboratory import BED, Laboratory, contents, write_areas, write_scan
from tests.support import network, segment_here
from wsiseg.errors import UsageError
from wsiseg.results.summary import Measuring
from wsiseg.slides.roles import Drawn

FIGURES = ("tissue_mm2", "tumour_mm2", "whole_tumour_mm2", "tumour_burden", "lesion_count")
LEAST_AREAS = (30_000, 1000)
picks, cases = st.integers(0, 99), st.sampled_from(["", "A", "B"])


@dataclass
class Slide:
    name: str
    scan: int
    # As the list has it, and as wsiseg was last told.
    case: str
    told_case: str | None = None
    has_bed: bool = False


class Weeks(RuleBasedStateMachine):
    def __init__(self, lab, fresh):
        super().__init__()
        self.lab, self.fresh, self.numbers = lab, fresh, count()
        self.slides, self.copied, self.least_area, self.drawn = [], set(), LEAST_AREAS[0], set()
        (lab.out / "notes").mkdir(parents=True)
        (lab.out / "notes" / "summary.json").write_text("{}")
        self.saved()

    def path(self, slide):
        return self.lab.home / "in" / slide.name

    def pick(self, number):
        return self.slides[number % len(self.slides)]

    def saved(self):
        """The user has changed their own files."""
        rows = "".join(f"in/{slide.name},{slide.case}\n" for slide in self.slides)
        self.lab.list(f"path,case\n{rows}")
        self.theirs = self.users_files()

    def users_files(self):
        own = contents(self.lab.home / "in") | contents(self.lab.out / "notes")
        return own | {"list": (self.lab.home / "list.csv").read_bytes()}

    @initialize(case=cases)
    def begin(self, case):
        self.add(case), self.add("A"), self.segment(False)

    @precondition(lambda self: len(self.slides) < 4)
    @rule(case=cases)
    def add(self, case):
        self.slides.append(slide := Slide(f"{(number := next(self.numbers))}.svs", number, case))
        write_scan(self.path(slide), slide.scan)
        self.saved()

    @rule(number=picks)
    def rename(self, number):
        old = self.path(slide := self.pick(number))
        slide.name = f"{next(self.numbers)}.svs"
        old.rename(self.path(slide))
        self.saved()

    @precondition(lambda self: len(self.slides) < 4)
    @rule(number=picks)
    def copy(self, number):
        slide = self.pick(number)
        self.slides.append(copy := Slide(f"{next(self.numbers)}.svs", slide.scan, slide.case))
        self.copied.add(slide.scan)
        shutil.copy(self.path(slide), self.path(copy))
        self.saved()

    @rule(number=picks)
    def rescan(self, number):
        slide = self.pick(number)
        slide.scan, slide.has_bed = next(self.numbers), False
        write_scan(self.path(slide), slide.scan)
        self.saved()

    @precondition(lambda self: len(self.slides) > 1)
    @rule(number=picks)
    def remove(self, number):
        self.slides.remove(slide := self.pick(number))
        self.path(slide).unlink()
        self.saved()

    @rule(number=picks, case=cases)
    def edit_the_list(self, number, case):
        self.pick(number).case = case
        self.saved()

    @rule(number=picks)
    def copy_a_result(self, number):
        if folders := sorted(self.lab.out.glob("*.svs")):
            shutil.copytree(folders[number % len(folders)], self.lab.out / f"c{next(self.numbers)}")

    @rule(number=picks, which=st.integers(0, 999), is_deleted=st.booleans())
    def damage(self, number, which, is_deleted):
        stored = contents(self.lab.out / self.pick(number).name)
        files = sorted(file for file in stored if "regions" not in file.name)
        files = [file for file in files if which % 3 or file.name != "zarr.json"]
        if files:
            file = files[which % len(files)]
            file.unlink() if is_deleted else file.write_bytes(stored[file][:-9])

    @rule(number=picks)
    def draw(self, number):
        slide, extra = self.pick(number), next(self.numbers)
        areas = ("Tumor", BED), ("Tumor", (0, 0, 2 + extra, 2), "cell")
        file = write_areas(self.lab.home / "in" / f"{extra}.geojson", *areas)
        self.saved()
        if slide.told_case is not None and (self.lab.out / slide.name / "summary.json").exists():
            with suppress(UsageError):
                wsiseg.report(self.lab.out / slide.name, file)
                slide.has_bed = True
                self.drawn.add(file.read_bytes())
                self.check_tables()

    @rule(least_area=st.sampled_from([None, *LEAST_AREAS]))
    def report(self, least_area):
        with suppress(UsageError):
            wsiseg.report(self.lab.out, min_lesion_area_um2=least_area)
        self.least_area = least_area or self.least_area
        self.check_tables()

    @rule(overwrite=st.booleans())
    def segment(self, overwrite):
        outcome = self.lab.segment(self.lab.home / "list.csv", overwrite=overwrite)
        self.told()
        assert outcome.ok or not overwrite
        self.check_tables()
        if outcome.ok:
            assert {self.lab.rows[slide.name]["status"] for slide in self.slides} == {"done"}

    @rule(number=picks)
    def segment_one(self, number):
        assert self.lab.segment(self.path(self.pick(number)), overwrite=True).ok
        self.check_tables()

    @rule(after=st.integers(0, 14))
    def kill(self, after):
        calls = count()

        def stop(phase, share):
            if next(calls) == after:
                raise KeyboardInterrupt

        with suppress(KeyboardInterrupt):
            self.lab.segment(self.lab.home / "list.csv", overwrite=True, on_progress=stop)
        self.told()
        self.check_tables()

    def told(self):
        for slide in self.slides:
            slide.told_case = slide.case

    @invariant()
    def nothing_of_the_users_is_lost(self):
        assert self.users_files() == self.theirs
        assert self.drawn <= {file.read_bytes() for file in self.lab.out.glob("*/regions*")}

    def check_tables(self):
        """Every figure is flagged, or is what a fresh run would give."""
        rows, by_path = self.lab.rows.values(), {str(self.path(it)): it for it in self.slides}
        for row in rows:
            if row["status"] != "done":
                assert (row["tumour_mm2"], row["tumour_burden"]) == ("", "")
            elif slide := by_path.get(row["path"]):
                has_bed = row["whole_tumour_from"] == "regions"
                assert has_bed == slide.has_bed or slide.scan in self.copied
                assert slide.told_case in (None, row["case"]) or slide.scan in self.copied
                assert float(row["min_lesion_area_um2"]) == self.least_area
                figures = [float(row[name]) for name in FIGURES]
                assert figures == pytest.approx(self.fresh(slide.scan, has_bed, self.least_area))
        for name, case in self.lab.cases.items():
            own = [row for row in rows if row["case"] == name]
            if case["status"] == "done":
                assert {row["status"] for row in own} == {"done"}
                once = {row["slide_hash"]: float(row["tissue_mm2"]) for row in own}
                assert float(case["tissue_mm2"]) == pytest.approx(sum(once.values()))


def test_no_file_is_lost_and_no_figure_is_stale(tmp_path_factory, scheduler, pixel):
    @cache
    def fresh(scan, has_bed, least_area):
        home = tmp_path_factory.mktemp("fresh")
        bed = Drawn(write_areas(home / "bed.geojson", ("Tumor", BED))) if has_bed else None
        measuring = Measuring(min_lesion_area_um2=least_area)
        slide = write_scan(home / "slide.svs", scan)
        summary = segment_here(
            slide, home / "a", network(pixel), measuring=measuring, bed=bed
        ).summary
        return [getattr(summary, name) for name in FIGURES]

    run_state_machine_as_test(
        lambda: Weeks(Laboratory(tmp_path_factory.mktemp("weeks"), scheduler, pixel), fresh),
        settings=settings(
            max_examples=6,
            stateful_step_count=16,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )

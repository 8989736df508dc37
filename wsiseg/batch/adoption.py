"""Brings the record up to date with what people have done to the folder and to the slides."""

import csv
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wsiseg.batch.own_files import is_own
from wsiseg.errors import SlideError, UsageError
from wsiseg.reports.tables import FORMULA_STARTS, SLIDES_FILE
from wsiseg.results.record import Entry, Given, Record
from wsiseg.results.result import TISSUE_LAYER
from wsiseg.results.rows import SLIDE_COLUMNS, SlideRow, figures_in, slide_rows
from wsiseg.results.summary import SUMMARY_FILE, SourceFile, Summary, read_summary
from wsiseg.slides.identity import content_hash, stamp_of
from wsiseg.slides.location import Location, is_url
from wsiseg.slides.opening import slide_files


@dataclass(frozen=True)
class Stored:
    """What the batch needs of a summary. Thousands are held at once."""

    rows: list[SlideRow] = field(default_factory=list)
    source: SourceFile | None = None
    case: str | None = None
    measuring: dict[str, Any] = field(default_factory=dict)
    methods: tuple[str, ...] = ()
    # Why it has no rows.
    problem: str = ""

    @classmethod
    def of(cls, summary: Summary) -> Stored:
        if not summary.layers:
            return cls(case=summary.case, problem=summary.reason)
        measuring = summary.provenance.measuring.model_dump(exclude_defaults=True)
        methods = tuple(summary.provenance.methods)
        return cls(slide_rows(summary), summary.source, summary.case, measuring, methods)


def read_results(out: Path, known: Container[str]) -> dict[str, Stored]:
    """By name. A folder of the user's may hold a `summary.json` too, and is passed over."""
    results = {}
    for folder in (file.parent for file in sorted(out.glob(f"[!.]*/{SUMMARY_FILE}"))):
        try:
            results[folder.name] = Stored.of(read_summary(folder))
        except UsageError as error:
            if folder.name in known or (folder / f"{TISSUE_LAYER}.ome.zarr").is_dir():
                results[folder.name] = Stored(problem=str(error))
    return results


def first_record(out: Path, results: Mapping[str, Stored]) -> Record:
    """For a folder without one. Only its table knows of slides that failed or were not reached."""
    record = Record()
    if is_own(out / SLIDES_FILE):
        with (out / SLIDES_FILE).open(newline="", encoding="utf-8-sig", errors="replace") as file:
            rows = [
                {_unescaped(key): _unescaped(cell or "") for key, cell in row.items() if key}
                for row in csv.DictReader(file)
            ]
        for row in (row for row in rows if row.get("slide") and row.get("path")):
            stored = results.get(row["slide"])
            is_unfinished = row["status"] in ("failed", "pending")
            if Path(row["slide"]).name == row["slide"] and (stored or is_unfinished):
                record.slides[row["slide"]] = _listed_entry(row, stored)
    # Of two folders of one slide, the copy has the longer name.
    firsts = {record.slides[name].path: name for name in sorted(record.slides, key=len)[::-1]}
    record.slides = {name: record.slides[name] for name in sorted(firsts.values())}
    return record


def _listed_entry(row: dict[str, str], stored: Stored | None) -> Entry:
    stored = stored or Stored()
    own = {*SLIDE_COLUMNS, *figures_in(stored.rows)}
    return Entry(
        path=row["path"],
        case=row["case"] or stored.case,
        failure=row["reason"] if row["status"] == "failed" else stored.problem,
        columns={key: cell for key, cell in row.items() if cell and key not in own},
        given=Given(measuring=stored.measuring),
    )


def _unescaped(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and cell[1:].lstrip(" ").startswith(FORMULA_STARTS) else cell


def adopt_results(record: Record, results: Mapping[str, Stored]) -> None:
    """A result that the record lacks was renamed, copied, or brought from another folder."""
    by_content = {it.content_hash: name for name, it in record.slides.items() if it.content_hash}
    by_path = {entry.path: name for name, entry in record.slides.items()}
    record.forgotten = {name: path for name, path in record.forgotten.items() if name in results}
    strays = results.keys() - record.slides.keys() - record.forgotten.keys()
    copies, record.copies = record.copies, {}
    for name in sorted(strays, key=lambda name: (len(name), name)):
        stored = results[name]
        if stored.source is None:
            if name not in copies:
                record.slides[name] = Entry(case=stored.case, failure=stored.problem)
            continue
        path = stored.source.path
        same = by_content.get(stored.source.content_hash)
        if same in record.slides and same not in results:
            record.rename(same, name)
        elif same or path in by_path or name in copies:
            record.copies[name] = path
        else:
            given = Given(measuring=stored.measuring)
            record.slides[name] = Entry(path=path, case=stored.case, given=given)
            by_path[path] = name
    for name, entry in record.slides.items():
        source = results[name].source if name in results else None
        if source and source.content_hash != entry.content_hash:
            entry.note(source, None)


def notice_rescans(record: Record, checked_later: Container[str] = ()) -> None:
    """A slide that has gone, as into an archive, keeps the standing that it had."""
    for entry in record.slides.values():
        # A server is asked only about the slides that this call names.
        if is_url(entry.path):
            continue
        if not entry.content_hash or (entry.stamp is None and entry.path in checked_later):
            continue
        if (stamp := stamp_of(Path(entry.path))) and stamp != entry.stamp:
            entry.is_rescanned = content_of(Path(entry.path)) != entry.content_hash
            entry.stamp = stamp


def content_of(path: Location) -> str | None:
    try:
        return content_hash(slide_files(path))
    except SlideError, OSError:
        return None

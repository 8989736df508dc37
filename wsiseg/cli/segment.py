"""`wsiseg segment`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from wsiseg.cli.rows import print_rows, unfinished_counts
from wsiseg.errors import UsageError
from wsiseg.progress import duration, showing_progress

INTERRUPTED = 130
SureConfidence = Annotated[
    float | None, Option(help="From this confidence, 0 to 1, tumour counts as a lesion.")
]
PossibleConfidence = Annotated[
    float | None, Option(help="From this confidence, tumour is a possible lesion, for review.")
]
GroupBy = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Part each case by this column of the list. `case` undoes it."),
]
RoleOptions = Annotated[
    list[str] | None,
    Option(metavar="CLASS=ROLE", help="A drawn class is: bed, exclude, tissue, measure or skip."),
]


def roles_of(options: list[str] | None) -> dict[str, str] | None:
    if not options:
        return None
    if wrong := [option for option in options if "=" not in option]:
        raise UsageError(f"--role {wrong[0]}: give a class and its role, such as 'Stroma=skip'")
    pairs = (option.rpartition("=") for option in options)
    return {name: role.strip().lower() for name, _, role in pairs}


def settings_of(options: list[str]) -> dict[str, dict[str, Any]]:
    """Values are read as in a settings file."""
    settings: dict[str, dict[str, Any]] = {}
    for option in options:
        if not (found := re.fullmatch(r"([^=]+)\.([^.=]+)=(.*)", option)):
            raise UsageError(f"--set {option}: give a method, a key and a value, such as a.size=3")
        from wsiseg.records import yaml_value

        settings.setdefault(found[1], {})[found[2]] = yaml_value(found[3], f"--set {option}")
    return settings


def segment(
    inputs: Annotated[list[str], Argument(help="Slides, folders, lists (CSV, XLSX) or URLs.")],
    out: Annotated[Path, Option(help="The output folder. The same command resumes into it.")],
    model: Annotated[list[str] | None, Option(help="A bundled model or a model folder.")] = None,
    method: Annotated[
        list[str] | None,
        Option(help="One of `wsiseg method list`, tissue, or a Python file with a method."),
    ] = None,
    setting: Annotated[
        list[str] | None,
        Option("--set", metavar="METHOD.KEY=VALUE", help="One of a method's own settings."),
    ] = None,
    mpp: Annotated[
        float | None,
        Option(
            help="The slide's own µm/px. With a folder, a list or several slides, "
            "it only fills in sizes that are missing or implausible."
        ),
    ] = None,
    config: Annotated[
        Path | None, Option(help="A YAML settings file. Options win over it.")
    ] = None,
    precision: Annotated[
        str | None, Option(help="fp32, bf16 or int8. By default the fastest that is checked.")
    ] = None,
    device: Annotated[str | None, Option(help="auto, cpu or cuda.")] = None,
    tta: Annotated[
        bool, Option("--tta", help="Average over flips and turns; 8 times the work.")
    ] = False,
    fast: Annotated[
        bool,
        Option(
            "--fast",
            help="Full pass only where a coarse one suspects tumour. Can miss lesions.",
        ),
    ] = False,
    workers: Annotated[
        int | None, Option(help="Local worker processes, by default one a core. 0 is this process.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(help="The address of an existing Dask scheduler.")
    ] = None,
    regions: Annotated[
        Path | None,
        Option(help="Outlines of the tissue or a tumour bed, a mask, or a folder of them."),
    ] = None,
    role: RoleOptions = None,
    group_by: GroupBy = None,
    keep_artefacts: Annotated[
        bool, Option("--keep-artefacts", help="Do not leave out ink, folds and blur.")
    ] = False,
    trust_model: Annotated[
        bool | None, Option(help="Count unfamiliar tissue in the figures.")
    ] = None,
    sure_confidence: SureConfidence = None,
    possible_confidence: PossibleConfidence = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace layers made from another slide or settings.")
    ] = False,
    drop: Annotated[
        list[str] | None, Option(help="Delete the stored layers of this model or method.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check everything, estimate the time, and write nothing.")
    ] = False,
) -> None:
    """Segment slides into label pyramids, figures and reports."""
    options: dict[str, Any] = {
        "model": model or None,
        "method": method or None,
        "mpp": mpp,
        "precision": precision,
        "device": device,
        "workers": workers,
        "scheduler": scheduler,
        "regions": regions,
        "roles": roles_of(role),
        "group_by": group_by or None,
        "drop": drop or None,
        "trust_model": trust_model,
        "sure_confidence": sure_confidence,
        "possible_confidence": possible_confidence,
        # A switch that is off leaves the settings file its say.
        "tta": tta or None,
        "fast": fast or None,
        "overwrite": overwrite or None,
        "dry_run": dry_run or None,
        "keep_artefacts": keep_artefacts or None,
        **settings_of(setting or []),
    }
    try:
        from wsiseg.batch import entry

        with showing_progress() as show:
            outcome = entry.segment(inputs, out, config=config, on_progress=show, **options)
    except KeyboardInterrupt:
        print("wsiseg: stopped; the same command carries on from here", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None
    good = [row for row in outcome.rows if row["status"] != "failed"]
    print_rows(good)
    if outcome.expected_seconds is not None:
        to_do = [row["tissue_mm2"] or 0 for row in good if row["status"] == "pending"]
        print(
            f"Dry run: {len(to_do)} to do, about {sum(to_do):.1f} mm² of tissue, "
            f"expected time {duration(outcome.expected_seconds)}"
        )
    elif good:
        print(f"Results: {out / 'index.html'}{unfinished_counts(outcome.rows)}")
    raise typer.Exit(0 if outcome.ok else 1)

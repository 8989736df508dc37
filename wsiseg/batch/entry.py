"""`segment`. Imports are much of a small run, so the workers' imports begin before its own."""

from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wsiseg.batch.local_workers import LocalWorkers

if TYPE_CHECKING:
    from wsiseg.results.rows import Rows

# The phase, such as "checking" or "segmenting", and how much of it is done, from 0 to 1.
OnProgress = Callable[[str, float], None]


@dataclass(frozen=True)
class Outcome:
    """This call's rows of `slides.csv`. A dry run's are `pending` and hold a rough tissue area."""

    out: Path
    rows: Rows
    ok: bool
    expected_seconds: float | None = None


def segment(
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    config: str | Path | None = None,
    on_progress: OnProgress = lambda phase, share: None,
    **options: Any,
) -> Outcome:
    """Segment slides, folders of slides or slide lists into `out`, resuming any earlier run.

    `options` are the keys of a settings file, such as `model="colon"` or `workers=2`. A slide that
    fails gets a row that says why. A wrong call raises UsageError, and a full disk RunStopped.
    """
    with nullcontext() if options.get("scheduler") else closing(LocalWorkers()) as workers:
        from wsiseg.batch.run import run_batch
        from wsiseg.batch.settings import load_settings

        settings = load_settings(Path(config) if config else None, options)
        paths = [inputs] if isinstance(inputs, str | Path) else inputs
        return run_batch([*map(Path, paths)], Path(out).resolve(), settings, workers, on_progress)

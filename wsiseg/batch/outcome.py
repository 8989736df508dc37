"""What a call of `segment` returns."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from wsiseg.results.result import Result, open_result
from wsiseg.results.rows import SlideRow, figures_in

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False)
class Outcome:
    """What a call of `segment` made of its slides.

    Attributes
    ----------
    out
        The output folder.
    rows
        This call's rows of `slides.csv`. A dry run's are `pending`, with a rough tissue area.
    ok
        Whether the call did all that it could. A slide may still need a person's review.
    expected_seconds
        A dry run's estimate.
    """

    out: Path
    rows: list[SlideRow]
    ok: bool
    expected_seconds: float | None = None

    @cached_property
    def table(self) -> pandas.DataFrame:
        """The rows as a data frame."""
        import pandas

        return pandas.DataFrame(self.rows)

    @cached_property
    def results(self) -> dict[str, Result]:
        """By the slide's name, for each one that has a result."""
        names = (row["slide"] for row in self.rows if row["status"] not in ("failed", "pending"))
        return {name: open_result(self.out / name) for name in dict.fromkeys(names)}

    def __repr__(self) -> str:
        counts = Counter(status for _, status in {(it["slide"], it["status"]) for it in self.rows})
        shown = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
        return f"<Outcome in {self.out.name}: {shown}>"

    def _repr_html_(self) -> str:
        first = ["slide", "status", "reason", "model", "tissue_mm2", "tumour_mm2", "tumour_burden"]
        columns = dict.fromkeys([*first, *figures_in(self.rows)])
        return str(
            self.table[[*columns]].dropna(axis=1, how="all").to_html(index=False, max_rows=30)
        )

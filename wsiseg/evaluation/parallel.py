"""Scores images side by side, in threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from dask.system import CPU_COUNT

from wsiseg.progress import OnProgress


def in_parallel[Item, Score](
    score: Callable[[Item], Score],
    items: Sequence[Item],
    workers: int | None,
    on_progress: OnProgress,
) -> list[Score]:
    scores = []
    with ThreadPoolExecutor(CPU_COUNT if workers is None else max(1, workers)) as pool:
        for each in pool.map(score, items):
            scores.append(each)
            on_progress("scoring", len(scores) / len(items))
    return scores

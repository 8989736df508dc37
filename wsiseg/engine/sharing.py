"""Which blocks make one task, and the order in which the tasks go out."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from wsiseg.engine.plan import Plan
from wsiseg.geometry import Region

Work = tuple[Plan, Region]


def group_blocks(blocks: Iterable[Work]) -> list[list[Work]]:
    """Among methods that read one level, a block joins the widest block that holds its centre."""
    blocks = list(blocks)
    widest_um: dict[int, float] = defaultdict(float)
    for plan, _ in blocks:
        widest_um[plan.level] = max(widest_um[plan.level], plan.block_px * plan.grid.mpp)
    groups = defaultdict(list)
    for plan, block in blocks:
        centre_um = ((edge + plan.block_px / 2) * plan.grid.mpp for edge in (block.y, block.x))
        place = tuple(int(um // widest_um[plan.level]) for um in centre_um)
        groups[plan.level, place].append((plan, block))
    return [groups[key] for key in sorted(groups)]


def in_working_order(
    groups: list[list[Work]], weight: Callable[[list[Work]], int], workers: int
) -> list[list[Work]]:
    """Groups that come row by row, taken in turn from several bands of the slide.

    Neighbours that ran at once would both compute the margin that one could pass to the other. The
    lightest go last, so that the workers end together.
    """
    if workers == 1:
        return groups
    bands = 2 * workers
    by_weight = sorted(range(len(groups)), key=lambda index: -weight(groups[index]))
    heavy, light = sorted(by_weight[:-bands]), by_weight[-bands:]
    length = -(-len(heavy) // bands)
    in_turn = [index for start in range(length) for index in heavy[start::length]]
    return [groups[index] for index in in_turn + light]

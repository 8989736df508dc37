"""Puts blocks of different methods that lie on the same stored tiles into one task."""

from collections import defaultdict
from collections.abc import Iterable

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

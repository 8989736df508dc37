"""Sets as a forest of parents. `compiled` makes machine code of the same function."""

from wsiseg.geometry import Array


def root_of(parents: list[int] | Array, member: int) -> int:
    """The member that stands for a set."""
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member

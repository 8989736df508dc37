"""Whether a slide is of a model's organ, from a checker that has learned other organs too."""

from typing import cast

from wsiseg.geometry import Array

# Muscle, fat and inflammation are alike in every organ, so they count for little.
BACKGROUND_WEIGHT = 0.03
# For `least_sure_um2`: the probability that is sure, and the share that a small picture needs.
SURE, SURE_SHARE = 0.9, 0.03


def evidence[T: float | Array](found: T, tissue: T) -> T:
    """How much a place says of the organ, from its area with a label and its area of tissue.

    A slide's foreignness is the mean of its places' chances of being foreign, with these weights.
    """
    return cast(T, found + BACKGROUND_WEIGHT * tissue)

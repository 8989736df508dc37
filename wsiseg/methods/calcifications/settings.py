"""What a user may set for `calcifications`. It loads without the method's heavier libraries."""

from typing import Literal

from pydantic import Field

from wsiseg.methods.base import Settings

Algorithm = Literal["flood-fill", "watershed", "mean-shift", "k-means"]
# Peaks below this are noise. Those above it part touching specks, whatever the threshold is.
WEAKEST_SEED = 2.5


class CalcificationSettings(Settings):
    algorithm: Algorithm = "flood-fill"
    enhance: bool = True
    # The least prominence of a speck, in standard deviations of the noise.
    threshold: float = Field(3.25, ge=WEAKEST_SEED)

"""What a user may set for `regions`. It loads without the method's heavier libraries."""

from pydantic import Field

from wsiseg.records import Strict


class RegionSettings(Strict):
    # Smaller regions are absorbed by a neighbour.
    min_area_px: int = Field(30, ge=1, le=1000)

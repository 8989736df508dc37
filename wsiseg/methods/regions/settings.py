"""What a user may set for `regions`. It loads without the method's heavier libraries."""

from pydantic import Field

from wsiseg.methods.base import Settings


class RegionSettings(Settings):
    # Smaller regions are absorbed by a neighbour.
    min_area_px: int = Field(30, ge=1, le=1000)

"""A method in one file: wsiseg segment SLIDE --method examples/dark_spots.py --out results"""

import cv2

import wsiseg


class DarkSpots(wsiseg.Method):
    """Spots that are far darker than the tissue around them."""

    name = "spots"
    mpp = 1.0
    margin_um = 12
    layers = (wsiseg.Layer("spots", "objects", ("background", "spot")),)
    figures = (wsiseg.Figure("spots_per_mm2", "Spots per mm²", "density"),)

    class Settings(wsiseg.Settings):
        contrast: int = 40

    def apply(self, block):
        grey = cv2.cvtColor(block.rgb, cv2.COLOR_RGB2GRAY)
        around = cv2.medianBlur(grey, 21)
        return cv2.subtract(around, grey) > self.settings.contrast

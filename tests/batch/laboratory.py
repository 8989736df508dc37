"""A laboratory's folders, and slides whose figures are known."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry import mapping

import wsiseg
from tests.support import read_csv
from wsiseg.datasets.svs import write_svs
from wsiseg.geometry import Grid
from wsiseg.slides.outlines import rasterise

MPP = 2
GLASS, STROMA, TUMOUR = (244, 244, 244), (235, 160, 200), (165, 100, 180)
TISSUE = shapely.box(100, 100, 1300, 900)
SPECK = shapely.box(1100, 700, 1220, 820)
# In µm. It holds half of the tumour, and is twice as large as that.
BED = (200, 200, 500, 800)
SPECK_MM2, BED_MM2 = 0.0144, 0.18


def tumour_mm2(scan):
    return (0.4 + 0.02 * scan) * 0.45


def write_scan(path, scan=0):
    """Each scan has another area of tumour, and a speck that is too small for a lesion."""
    path.parent.mkdir(parents=True, exist_ok=True)
    tumour = shapely.box(300, 250, 700 + 20 * scan, 700).union(SPECK)

    def paint(region, downsample):
        grid = Grid(1400, 1000, MPP * downsample)
        kinds = sum(rasterise(area, grid, region).astype(int) for area in (TISSUE, tumour))
        return np.array([GLASS, STROMA, TUMOUR], np.uint8)[kinds]

    write_svs(path, 1400 // MPP, 1000 // MPP, MPP, paint)
    return path


def write_areas(path, *areas, indent=None):
    """Each is a class and a box in µm, and may add QuPath's type of object."""
    features = [
        {
            "type": "Feature",
            "geometry": mapping(shapely.box(*(edge / MPP for edge in box))),
            "properties": {"objectType": [*kind, "annotation"][0]}
            | ({"classification": {"name": name}} if name else {}),
        }
        for name, box, *kind in areas
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}, indent=indent))
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@dataclass
class Laboratory:
    home: Path
    scheduler: str
    model: Path

    @property
    def out(self):
        return self.home / "out"

    def scan(self, name, scan=0):
        return write_scan(self.home / name, scan)

    def areas(self, name, *areas, **options):
        return write_areas(self.home / name, *areas, **options)

    def list(self, text, name="list.csv"):
        (self.home / name).write_text(text)
        return self.home / name

    def segment(self, inputs, **options):
        options = {"out": self.out, "model": self.model, "scheduler": self.scheduler} | options
        return wsiseg.segment(inputs, **options)

    @property
    def rows(self):
        return {row["slide"]: row for row in read_csv(self.out / "slides.csv")}

    @property
    def cases(self):
        table = self.out / "cases.csv"
        return {row["case"]: row for row in read_csv(table)} if table.exists() else {}

    def column(self, name):
        return {slide: row[name] for slide, row in self.rows.items()}

    def figure(self, slide, name):
        return float(self.rows[slide][name])

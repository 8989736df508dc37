"""Results whose layers are drawn from shapes, so that their figures are known beforehand."""

import numpy as np
import shapely
from PIL import Image

import wsiseg
from tests.reports.test_figures import regions
from tests.support import write_manifest
from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.engine.job import SlideJob
from wsiseg.engine.reuse import describe_source
from wsiseg.layers import Layer, class_colours
from wsiseg.methods.tissue.method import Tissue
from wsiseg.models.card import Card
from wsiseg.results.pyramid import PyramidWriter
from wsiseg.results.result import OVERVIEW_FILE, overview_grid
from wsiseg.results.summary import MethodRun, Provenance, StoredLayer, Summary
from wsiseg.slides.outlines import rasterise

MPP = 2.0
SLIDE_MPP = 4
# It spans four of the tiles in which figures are counted, which meet at 4,096 µm.
TISSUE = shapely.box(128, 128, 6528, 5248)
NOWHERE = shapely.Polygon()
CLASSES = ("background", "gland", "tumour")
COMPARTMENTS = {
    "glass": "background",
    "gland": "gland",
    "tumour": "tumour",
    "stroma": "background",
    "<b>mucin": "background",
}
CARD = {
    "classes": CLASSES,
    "tumour_classes": ["tumour"],
    "compartments": COMPARTMENTS,
    "adjoining_compartments": ["<b>mucin"],
    "mpp": MPP,
    "window_px": 256,
    "stride_px": 192,
    "architecture": {},
    # With this, a lesion's confidence is the probability that it was drawn with.
    "lesion_calibration": {"slope": 1, "intercept": 0, "true_lesions": 40, "false_lesions": 60},
    "domain_check": {
        "domain": "colon",
        "encoder": "resnet18",
        "mpp": 4,
        "slide_cut": 0.5,
        "area_cut": 0.9,
        "foreign_cases": 30,
    },
}


def write_slide(path):
    return Drawing(6700, 5400, TISSUE, ellipse(1500, 1500, 500)).write(path, SLIDE_MPP)


def regions_um(path, **boxes):
    return regions(path, **{name: np.divide(box, SLIDE_MPP) for name, box in boxes.items()})


def measured(
    folder,
    slide,
    tumours=(),
    *,
    glands=NOWHERE,
    mucin=NOWHERE,
    unfamiliar=NOWHERE,
    foreign=NOWHERE,
    first_member_only=NOWHERE,
    case=None,
    **card,
):
    """Stores and measures a result of the model `net`. `tumours` are (shape, probability)."""
    job, card = SlideJob(slide, folder, Tissue()), Card(**CARD | card)
    source = describe_source(job)
    job.slide.close()

    def mask(shape, step=1):
        grid = source.frame.grid(MPP * step)
        parts = shapely.get_parts(shape.intersection(TISSUE))
        return rasterise(shapely.multipolygons(parts), grid, grid.region).view(np.uint8)

    tumour = shapely.union_all([NOWHERE, *(shape for shape, _ in tumours)])
    chances = np.zeros((3, *mask(TISSUE).shape), np.uint8)
    for shape, probability in tumours:
        chances[2][mask(shape) > 0] = round(255 * probability)
    compartments = 3 * mask(TISSUE, 4)
    for label, shape in [(4, mucin), (1, glands), (2, tumour)]:
        compartments[mask(shape, 4) > 0] = label
    layers = {
        "tissue": (("glass", "tissue"), 2, mask(TISSUE, 2)),
        "net": (CLASSES, 1, np.maximum(mask(glands), 2 * mask(tumour))),
        "net.probability": (CLASSES, 1, chances),
        "net.compartments": (tuple(COMPARTMENTS), 4, compartments),
        "net.disagreement": (("agree", "first", "second"), 4, mask(first_member_only, 4)),
        "net.unfamiliar": (("familiar", "unfamiliar"), 64, mask(unfamiliar, 64)),
    }
    if card.domain_check:
        other = mask(foreign, 64)
        planes = 255 * np.stack([mask(TISSUE, 64) - other, other])
        layers["net.foreign"] = (("own organ", "other organ"), 64, planes)
    run = MethodRun(
        **dict.fromkeys(["fingerprint", "finished", "basis"], ""),
        settings={},
        details={"card": card.model_dump(mode="json")},
        versions={},
        block_px=2048,
        blocks=4,
    )
    summary = Summary(
        slide=folder.name,
        case=case,
        layers={name: _store(folder, source.frame, name, *each) for name, each in layers.items()},
        provenance=Provenance(source=source, methods={"net": run}),
    )
    (folder / "summary.json").write_text(summary.as_json())
    with wsiseg.open_slide(slide) as opened:
        grid = overview_grid(source.frame)
        Image.fromarray(opened.read(grid.region, grid.mpp)).save(folder / OVERVIEW_FILE)
    write_manifest(folder, source)
    wsiseg.report(folder)
    return wsiseg.open_result(folder).summary


def _store(folder, frame, name, classes, step, pixels):
    kind = "labels" if pixels.ndim == 2 else "probabilities"
    layer = Layer(name, kind, classes, class_colours(classes, ("tumour",)))
    writer = PyramidWriter(folder / f"{name}.ome.zarr", frame.grid(MPP * step), 2048 // step)
    writer.create(layer)
    for block in writer.grid.region.split(2048 // step):
        writer.write_block(block, pixels[(..., *block.slices)])
    writer.build_coarse_levels()
    return StoredLayer(
        path=writer.path.name,
        mpp=writer.grid.mpp,
        classes=classes,
        kind=kind,
        colours=layer.colours,
        method=name.split(".")[0],
        role={"net": "answer"}.get(name, name.removeprefix("net.")),
    )

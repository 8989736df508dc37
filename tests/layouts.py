"""Small data sets, laid out as their real downloads are, with drawn tissue and known truth."""

import numpy as np
import shapely
import tifffile
from PIL import Image

from wsiseg.datasets.synthetic import Drawing, ellipse
from wsiseg.slides.outlines import rasterise

SIDE_UM = 600


def drawing(seed):
    """Its tumour is a ring, and the whole tumour is the disc that the ring bounds."""
    x, y, a, b = np.random.default_rng(seed).uniform((260, 260, 150, 150), (340, 340, 190, 190))
    whole, hole = ellipse(x, y, a, b), ellipse(x, y, 60)
    tissue = shapely.box(20, 20, SIDE_UM - 20, SIDE_UM - 20)
    return Drawing(SIDE_UM, SIDE_UM, tissue, whole.difference(hole), seed), whole, hole


def mask(area, mpp):
    grid = drawing(0)[0].grid(mpp)
    return rasterise(area, grid, grid.region).view(np.uint8)


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1)
    return path


def aperio_xml(layers, mpp=1):
    """`layers` maps each layer's name to pairs of a polygon and whether it is a hole."""

    def region(polygon, is_hole):
        points = shapely.get_coordinates(polygon) / mpp
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        return (
            f'<Region Type="0" NegativeROA="{is_hole:d}"><Vertices>{vertices}</Vertices></Region>'
        )

    body = "".join(
        f'<Annotation Id="{number}" Name="{name.strip()}"><Regions>'
        f"{''.join(region(*each) for each in regions)}</Regions></Annotation>"
        for number, (name, regions) in enumerate(layers.items(), start=1)
    )
    return f"<Annotations>{body}</Annotations>"


def write_paip(folder, count=5, mpp=0.5):
    for seed in range(count):
        part = folder / f"Training_phase_{1 + seed % 2}_{seed + 1:03}"
        part.mkdir(parents=True)
        (slide, whole, hole), name = drawing(seed), f"01_01_{83 + seed:04}"
        slide.write(part / f"{name}.{'SVS' if seed == 1 else 'svs'}", mpp)
        layers = {"": [(whole, False)], " ": [(whole, False), (hole, True)]}
        (part / f"{name}.xml").write_text(aperio_xml(layers, mpp))
        for ending, area in [("viable", slide.tumour), ("whole", whole)]:
            tifffile.imwrite(part / f"{name}_{ending}.tif", mask(area, mpp), compression="lzw")
    return folder


def write_crag(folder, mpp=0.55):
    for seed, (part, name) in enumerate([("train", "train")] * 4 + [("valid", "test")] * 2):
        slide = drawing(seed)[0]
        save(slide.paint(mpp), folder / "CRAG" / part / "Images" / f"{name}_{seed}.png")
        ids = mask(slide.tumour, mpp) * np.uint8(7)
        save(ids, folder / "CRAG" / part / "Annotation" / f"{name}_{seed}.png")
    return folder


def write_cwru(folder, count=5, mpp=2):
    for seed in range(count):
        slide = drawing(seed)[0]
        save(slide.paint(mpp), folder / "CWRU_imgs_idx8" / f"{8863 + seed}_idx8.png")
        a_row_short = mask(slide.tumour, mpp)[:-1] * np.uint8(255)
        save(a_row_short, folder / "CWRU_masks" / f"{8863 + seed}_idx8.png")
    return folder


def write_glas(folder, maps):
    """`maps` gives the gland ids of each image by its name."""
    for seed, (name, ids) in enumerate(maps.items()):
        rgb = np.random.default_rng(seed).integers(255, size=(*ids.shape, 3), dtype=np.uint8)
        save(rgb, folder / f"{name}.bmp")
        save(ids, folder / f"{name}_anno.bmp")
    rows = [f"{name},{number}, malignant, moderately" for number, name in enumerate(maps)]
    (folder / "Grade.csv").write_text("\r".join(["name,patient ID, grade (GlaS), grade", *rows]))
    return folder

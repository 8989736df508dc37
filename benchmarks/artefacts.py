"""What ink, blur, folds and a slide's orientation do to the figures of real slides.

python -m benchmarks.artefacts WORK_FOLDER

Each spoilt copy is compared with the clean one over the same area: all that was neither spoilt nor
called an artefact.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import Image

import wsiseg
from benchmarks.mosaics import DATA
from benchmarks.public_data import large_data
from wsiseg.datasets.svs import write_svs
from wsiseg.geometry import Region, paste

INKS = {
    "black": (25, 22, 28),
    "blue": (30, 60, 190),
    "green": (20, 130, 90),
    "red": (215, 30, 40),
    "violet": (125, 45, 175),
    "orange": (240, 140, 20),
}
TURNED = [
    "real-slides/crohn-biopsy.tif",
    "real-slides/mucinous-carcinoma.tif",
    "slides/CMU-1-Small-Region.svs",
]
# Of a carcinoma that `colon`'s members never saw, in pixels of 1 µm.
CARCINOMA = "atlas/extramural-venous-invasion/HE.dzi", Region(17_000, 6_500, 2_200, 2_200)
PEN_UM, BLUR_UM, FOLD_UM = 250, 6, 150


def read(name, finest_mpp):
    with wsiseg.open_slide(DATA / name) as slide:
        mpp = max(finest_mpp, slide.frame.mpp)
        return slide.read(slide.grid(mpp).region, mpp), mpp


def write(path, rgb, mpp):
    levels = {by: np.array(Image.fromarray(rgb).reduce(by)) for by in (1, 4, 16)}

    def paint(region, by):
        pixels = np.full((*region.shape, 3), 255, np.uint8)
        paste(pixels, region, levels[by], Region(0, 0, *levels[by].shape[1::-1]))
        return pixels

    write_svs(path, *rgb.shape[1::-1], mpp, paint)


def spoilt_copies(rgb, mpp):
    """Each one's name, pixels, and where it was spoilt."""
    height, width = rgb.shape[:2]
    row, column = np.median(np.argwhere(rgb[::8, ::8, 1] < 200), axis=0).astype(int) * 8

    def drawn(width_um, is_ring=False):
        mask, thickness = np.zeros((height, width), np.uint8), round(width_um / mpp)
        if is_ring:
            return cv2.circle(mask, (column, row), round(550 / mpp), 1, thickness) > 0
        return (
            cv2.line(mask, (column - 3000, row - 4000), (column + 3000, row + 4000), 1, thickness)
            > 0
        )

    for name, colour in INKS.items():
        inked = (rgb * np.divide(colour, 255, dtype=np.float32)).astype(np.uint8)
        for kind, where in {"stroke": drawn(PEN_UM), "ring": drawn(PEN_UM, True)}.items():
            yield f"{name} {kind}", np.where(where[..., None], inked, rgb), where
    where = drawn(3 * PEN_UM)
    yield (
        "blur",
        np.where(where[..., None], cv2.GaussianBlur(rgb, (0, 0), BLUR_UM / mpp), rgb),
        where,
    )
    where, layers = drawn(FOLD_UM), [np.roll(rgb, round(um / mpp), 1) / 243 for um in (-40, 40)]
    folded = (rgb * layers[0] * layers[1]).clip(0, 255).astype(np.uint8)
    yield "fold", np.where(where[..., None], folded, rgb), where


def layer(result, name):
    grid = result.frame.grid()
    return result.pyramid(name).sample(grid, grid.region, 0)


def figures(result, where, mpp):
    """Nuclei, and pixels of tumour."""
    table = np.vstack([*result.object_batches("nuclei", ["y_um", "x_um"])])
    nuclei = where[*(table.T / mpp).astype(int)].sum()
    return np.array([nuclei, ((layer(result, "colon") == 2) & where).sum()])


def spoil(work, name, rgb, mpp=1):
    (folder := work / name).mkdir(parents=True, exist_ok=True)
    places = {}
    write(folder / "clean.svs", rgb, mpp)
    for kind, pixels, places[kind] in spoilt_copies(rgb, mpp):
        write(folder / f"{kind}.svs", pixels, mpp)
    out = work / f"{folder.name}-out"
    wsiseg.segment(folder, out, model="colon", method="nuclei", overwrite=True)
    clean = wsiseg.open_result(out / "clean.svs")
    tissue = layer(clean, "tissue") > 0
    print(
        f"{name}: {layer(clean, 'artefacts')[tissue].astype(bool).mean():.1%} artefact when clean"
    )
    for kind, where in places.items():
        result = wsiseg.open_result(out / f"{kind}.svs")
        marked = layer(result, "artefacts") > 0
        left_out = (marked | (layer(result, "tissue") == 0))[where & tissue].mean()
        now, before = (figures(it, ~(where | marked), mpp) for it in (result, clean))
        nuclei, tumour = now / before.clip(1)
        beside = marked[tissue & ~where].mean()
        print(
            f"  {kind}: {left_out:.0%} left out, and {beside:.1%} of the rest;"
            f" nuclei x{nuclei:.3f}" + f", tumour x{tumour:.3f}" * bool(before[1] * mpp**2 > 20_000)
        )


def turn(work, name):
    (folder := work / f"{Path(name).stem}-turned").mkdir(parents=True, exist_ok=True)
    rgb, mpp = read(name, 1.9)
    copies = {f"turned {n}": np.rot90(rgb, n) for n in range(4)}
    copies |= {"flipped": rgb[::-1], "mirrored": rgb[:, ::-1]}
    for shift in (1, 2, 5, 23):
        copies[f"shifted {shift}"] = np.pad(
            rgb, [(shift, 0), (shift, 0), (0, 0)], constant_values=255
        )
    copies["quality 50"] = simplejpeg.decode_jpeg(
        simplejpeg.encode_jpeg(rgb, 50, colorsubsampling="420")
    )
    for kind, pixels in copies.items():
        write(folder / f"{kind}.svs", np.ascontiguousarray(pixels), mpp)
    rows = wsiseg.segment(folder, f"{folder}-out", method="tissue", overwrite=True).rows
    areas = {row["slide"].removesuffix(".svs"): row["tissue_mm2"] for row in rows}
    changes = {kind: area / areas["turned 0"] - 1 for kind, area in areas.items()}
    worst = max(changes, key=lambda kind: abs(changes[kind]))
    print(f"{name}: {areas['turned 0']:.3f} mm², changed most when {worst}: {changes[worst]:+.2%}")


def main(work):
    for name in TURNED:
        turn(Path(work), name)
    with wsiseg.open_slide(large_data() / CARCINOMA[0]) as slide:
        spoil(Path(work), "carcinoma", slide.read(CARCINOMA[1], 1))
    with wsiseg.open_slide(DATA / "troublesome" / "ring_clean.tif") as slide:
        spoil(Path(work), "mosaic", slide.read(slide.grid(1).region, 1))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""`colon` through `wsiseg.segment` on mosaics with known truth, and on tissue it should refuse.

python -m benchmarks.accuracy WORK_FOLDER [test|held-out]
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import wsiseg
from benchmarks import mosaics
from wsiseg.evaluation.metrics import dice
from wsiseg.measure.assessed import envelope_of
from wsiseg.slides.outlines import rasterise

SHIFTS = {
    "paler": (0.75, 0.75, 0.75),
    "darker": (1.25, 1.25, 1.25),
    "bluer": (1.25, 0.9, 0.85),
    "redder": (0.8, 1.05, 1.2),
}


def at_full_size(result, name):
    grid = result.frame.grid()
    return result.pyramid(name).sample(grid, grid.region, level=0)


def scores(result, mosaic):
    truth, found = mosaic.truth(), at_full_size(result, "colon")
    tissue = truth != mosaics.NOT_TISSUE
    return {
        "gland_dice": dice(found > 0, tissue & (truth > 0)),
        "tumour_dice": dice(found == 2, truth == 2),
        "true_share": np.count_nonzero(truth == 2) / np.count_nonzero(tissue),
    }


def skin_counted_mm2(result, skin):
    """Tumour labels on the skin that lie in a lesion or a possible one."""
    grid, lesions = result.frame.grid(), [*result.summary.lesions, *result.summary.possible_lesions]
    counted = (at_full_size(result, "colon") == 2) & rasterise(
        envelope_of(lesions), grid, grid.region
    )
    return np.count_nonzero(counted[skin.slices]) * (result.frame.mpp / 1000) ** 2


def with_skin(images, data=mosaics.DATA):
    """Eight colon images have twice the area of the skin."""
    return mosaics.beside(
        mosaics.glas_mosaic(images[:8]), mosaics.glas_mosaic([mosaics.skin_image(data)])
    )


def main(work, split="test"):
    images, slides = mosaics.glas_images(split), Path(work, split)
    slides.mkdir(parents=True, exist_ok=True)
    colon = {
        "colon": mosaics.glas_mosaic(images),
        "benign": mosaics.glas_mosaic([each for each in images if each.labels.max() == 1]),
        **{name: mosaics.glas_mosaic(mosaics.shifted(images, by)) for name, by in SHIFTS.items()},
    }
    foreign = {}
    if split == "test":
        lung = mosaics.lung_images()
        foreign = {
            "skin": mosaics.glas_mosaic([mosaics.skin_image()]),
            "one-third-skin": with_skin(images),
            "lung": mosaics.spaced(lung, 1.0),
            "lung-as-20x": mosaics.spaced([replace(each, mpp=0.5) for each in lung], 0.5),
        }
    files = {
        name: mosaic.write(slides / f"{name}.svs") for name, mosaic in (colon | foreign).items()
    }
    for run, options, names in [
        ("int8", {"precision": "int8"}, list(files)),
        ("fp32", {"precision": "fp32"}, ["colon"]),
        ("fast", {"fast": True}, list(files)),
    ]:
        out, chosen = Path(work, f"{split}-{run}"), [files[name] for name in names]
        wsiseg.segment(chosen, out, model="colon", overwrite=True, **options)
        for name in names:
            result = wsiseg.open_result(out / f"{name}.svs")
            row = result.summary
            figures = {
                "unfamiliar_share": row.unfamiliar_mm2 / row.tissue_mm2,
                "tumour_share": row.tumour_share,
                "burden": row.tumour_burden,
            }
            if name in colon:
                figures |= scores(result, colon[name])
            if name == "one-third-skin":
                figures["skin_counted_mm2"] = skin_counted_mm2(result, foreign[name].pieces[-1][0])
            shown = (f"{key} {value:.4f}" for key, value in figures.items() if value is not None)
            print(f"{run} {name}: {row.status}, {', '.join(shown)}")


if __name__ == "__main__":
    main(*sys.argv[1:])

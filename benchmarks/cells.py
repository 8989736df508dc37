"""`cells` on the test images of CoNSeP and TNBC, through `segment` with its defaults.

python -m benchmarks.cells WORK_FOLDER [MODEL]

Nuclei are paired as Graham et al. (2019) pair them: one to one, by centres at most 12 px apart.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import wsiseg
from benchmarks.public_data import TNBC, large_data
from wsiseg.datasets.nuclei import TRUTH_SCALE, load_nuclei
from wsiseg.evaluation.metrics import nuclei_scores

MPP, PAIRING_PX, EPITHELIAL = 0.25, 12, 3


def centres_and_types(ids, types):
    numbers, firsts = (each[1:] for each in np.unique(np.r_[0, ids.ravel()], return_index=True))
    return np.reshape(ndimage.center_of_mass(ids > 0, ids, numbers), (-1, 2)), types.flat[
        firsts - 1
    ]


def pair_counts(found, truth, type_names):
    """For all nuclei and for each type: the pairs, and the nuclei on both sides together."""
    (centres, types), (true_centres, true_types) = found, truth
    distances = cdist(centres, true_centres)
    one, other = linear_sum_assignment(distances)
    is_near = distances[one, other] <= PAIRING_PX
    own, true = types[one[is_near]], true_types[other[is_near]]
    counts = {("detection", "pairs"): len(own), ("detection", "all"): len(types) + len(true_types)}
    for label, name in enumerate(type_names if true_types.any() else (), 1):
        counts[name, "pairs"] = np.sum((own == label) & (true == label))
        counts[name, "all"] = np.sum(types == label) + np.sum(true_types == label)
    return counts


def score(examples, model, out):
    paths = [each.example.path for each in examples]
    wsiseg.segment(paths, out, model=model, mpp=MPP, workers=0, overwrite=True)
    scores, counts, errors = [], Counter(), []
    for each in examples:
        truth, result = (
            each.read(MPP * TRUTH_SCALE),
            wsiseg.open_result(out / each.example.path.name),
        )
        grid = result.frame.grid(MPP)
        ids, types = (
            result.pyramid(name).sample(grid, grid.region, 0)
            for name in (model.name, f"{model.name}.types")
        )
        scores.append(nuclei_scores(ids, truth.ids))
        found, true = centres_and_types(ids, types), centres_and_types(truth.ids, truth.types)
        counts.update(pair_counts(found, true, model.card.object_types))
        if truth.types.any():
            errors.append(abs(np.mean(found[1] == EPITHELIAL) - np.mean(true[1] == EPITHELIAL)))
    figures = {name: np.mean([each[name] for each in scores]) for name in ("aji", "pq")}
    figures |= {f"{name} F1": 2 * counts[name, "pairs"] / counts[name, "all"] for name, _ in counts}
    return figures | ({"error of the epithelial share": np.mean(errors)} if errors else {})


def main(work, model="cells"):
    sets = {
        "CoNSeP": (large_data() / "CoNSeP", ("test_",)),
        "TNBC": (large_data() / TNBC, ("09_", "10_", "11_")),
    }
    for name, (folder, starts) in sets.items():
        examples = [it for it in load_nuclei(folder, MPP) if it.example.name.startswith(starts)]
        figures = score(examples, wsiseg.load_model(model), Path(work, name))
        print(f"{name}, {len(examples)} images:", *(f"{k} {v:.3f};" for k, v in figures.items()))


if __name__ == "__main__":
    main(*sys.argv[1:])

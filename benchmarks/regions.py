"""Regions on blood cells, against scikit-image: python -m benchmarks.regions DATA/blood-cells"""

import sys
from pathlib import Path

import cv2
import numpy as np
from skimage import graph, segmentation

from benchmarks.timing import cpu_seconds
from wsiseg.methods.regions.segmentation import segment_regions
from wsiseg.methods.regions.watershed import colour_gradient, find_basins

# The distance in RGB at which the baseline stops, which gives it about the same accuracy.
BASELINE_DISTANCE = 30


def majority_accuracy(regions, truth):
    """The share of pixels that are right when each region takes its commonest class."""
    _, classes = np.unique(truth, return_inverse=True)
    counts = np.zeros((regions.max() + 1, classes.max() + 1))
    np.add.at(counts, (regions, classes), 1)
    return counts.max(axis=1).sum() / truth.size


def baseline(rgb):
    def pool(rag, source, target):
        for name in ("total color", "pixel count"):
            rag.nodes[target][name] += rag.nodes[source][name]
        node = rag.nodes[target]
        node["mean color"] = node["total color"] / node["pixel count"]

    def weigh(rag, source, target, other):
        colours = (rag.nodes[node]["mean color"] for node in (target, other))
        return {"weight": np.linalg.norm(np.subtract(*colours))}

    basins = segmentation.watershed(colour_gradient(rgb))
    rag = graph.rag_mean_color(rgb, basins, connectivity=1)
    return 1 + graph.merge_hierarchical(basins, rag, BASELINE_DISTANCE, False, True, pool, weigh)


def main(folder):
    cv2.setNumThreads(1)
    segment_regions(np.zeros((8, 8, 3), np.uint8))  # Loads the compiled code.
    columns = "image", "basins", "regions", "right", "ms", "baseline", "right", "ms"
    print(*columns, sep="\t")
    rows = []
    for path in sorted(folder.glob("*.bmp")):
        rgb = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        truth = cv2.imread(str(path.with_suffix(".png")), cv2.IMREAD_GRAYSCALE)
        row = [find_basins(rgb, np.ones(truth.shape, bool)).max()]
        for method in (segment_regions, baseline):
            regions, seconds = cpu_seconds(method, rgb)
            row += [regions.max(), majority_accuracy(regions, truth), 1000 * seconds]
        rows.append(row)
        print(path.stem, *(f"{value:.4g}" for value in row), sep="\t")
    basins, regions, _, ours, *_, theirs = mean = np.mean(rows, axis=0)
    print("mean", *(f"{value:.4g}" for value in mean), sep="\t")
    print(f"{1 - regions / basins:.1%} fewer regions than basins; {theirs / ours:.0f}x the speed")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

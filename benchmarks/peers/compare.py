"""wsiseg beside TIAToolbox and MONAI: whole processes, on the same slide, weights and windows.

python -m benchmarks.peers.compare WORK_FOLDER PEERS_PYTHON [REPEATS]
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import zarr

import wsiseg
from benchmarks import inputs
from benchmarks.timing import WSISEG, medians
from wsiseg.evaluation.metrics import dice

PEERS = ("tiatoolbox", "monai")
RUN_PEER = Path(__file__).with_name("run_peer.py")
TUNING_PX = 2400
LEAST_AGREEMENT = 0.999
DARKEST_GLASS = 200


def peer_commands(work, python, slide, network, layouts):
    """Each peer at the batch size and worker count that it ran fastest with on a small slide."""
    small, commands = inputs.resection(work, TUNING_PX)[0], {}
    for peer in PEERS:
        search = [python, RUN_PEER, peer, small, network, work / "search", layouts[-1]]
        best = subprocess.run(search, capture_output=True, text=True, check=True).stdout.split()[
            -2:
        ]
        for layout in layouts:
            name = f"{peer}, {layout}, batch {best[0]}, workers {best[1]}"
            commands[name] = [python, RUN_PEER, peer, slide, network, work / name, layout, *best]
    return commands


def check_same_work(result, layer, peer_folder):
    """Prints, and insists, that the labels agree and that no stained pixel was taken for glass."""
    theirs, counts = zarr.open_group(peer_folder / "labels.zarr")["predictions"], Counter()
    grid, stride = result.frame.grid(), inputs.GRID["stride"]
    overlap = inputs.GRID["window"] - stride
    with result.open_slide() as slide:
        for tile in grid.region.split(4096):
            tissue = result.pyramid("tissue").sample(grid, tile, 0) > 0
            stained = slide.read(tile)[..., 1] < DARKEST_GLASS
            rows, columns = (np.r_[each] % stride >= overlap for each in tile.slices)
            judged = tissue & np.outer(rows, columns)
            same = result.pyramid(layer).read(tile) == theirs[tile.slices]
            masks = {"judged": judged, "same": same & judged, "stained": stained}
            masks["skipped"] = stained & ~tissue
            counts.update({name: np.count_nonzero(mask) for name, mask in masks.items()})
    agreement, skipped = counts["same"] / counts["judged"], counts["skipped"] / counts["stained"]
    print(f"{peer_folder.name}: same label on {agreement:.4%}; wsiseg skipped {skipped:.4%}")
    if agreement < LEAST_AGREEMENT or skipped > 1 - LEAST_AGREEMENT:
        raise SystemExit("that is not the same work")


def compare(work, python, repeats, side_px, network, model, layouts, precisions):
    print(f"\n{model.name}, {side_px:,} px a side, median of {repeats}", flush=True)
    slide, mosaic = inputs.resection(work, side_px)
    peers = peer_commands(work, python, slide, network, layouts)
    own = {f"wsiseg {each}": each for each in precisions}
    segment = [*WSISEG, "segment", slide, "--model", model, "--precision"]
    commands = {name: [*segment, each, "--out", work / name] for name, each in own.items()}
    timed = medians(work, peers | commands, repeats)
    fastest = {each: min(timed[n][0] for n in peers if f" {each}," in n) for each in layouts}
    leanest = min(timed[name][1] for name in peers)
    for name, (seconds, gib) in timed.items():
        ratios = [f"{best / seconds:.2f}x {layout}" for layout, best in fastest.items()]
        shown = f"{', '.join(ratios)}; {gib / leanest:.3f} of the memory" if name in own else ""
        print(f"| {name} | {seconds:.1f} s | {gib:.2f} GiB | {shown} |", flush=True)
    results = [wsiseg.open_result(work / name) for name in own]
    for name in list(peers)[:: len(layouts)]:
        check_same_work(results[0], model.name, work / name)
    if len(results) > 1:
        truth = mosaic.truth()
        glands = (truth == 1) | (truth == 2)
        dices = (dice(each.layer(model.name).compute() > 0, glands) for each in results)
        print("Dice against the truth, fp32 and int8:", *(f"{each:.4f}" for each in dices))


def main(work, python, repeats=3):
    work, repeats = Path(work).resolve(), int(repeats)
    compare(work, python, repeats, 24_000, *inputs.convolution(work), ["plain"], ["fp32"])
    layouts = ["plain", "channels_last"]
    compare(work, python, repeats, 8192, *inputs.u_net(work), layouts, ["fp32", "int8"])


if __name__ == "__main__":
    main(*sys.argv[1:])

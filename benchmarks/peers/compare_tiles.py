"""Embeddings, a tile classifier and tile export beside TRIDENT, LazySlide and TIAToolbox.

python -m benchmarks.peers.compare_tiles WORK_FOLDER PEERS_PYTHON SLIDE [REPEATS]

Whole processes, on the same weights and tiles. The peers are given the tiles' corners, whereas
wsiseg also finds the tissue and writes a report. TRIDENT's source must be on PYTHONPATH.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

import wsiseg
from benchmarks.peers.run_peer_on_tiles import CLASSES, TILE_PX, load_network
from benchmarks.timing import WSISEG, medians, run_wsiseg

RUN_PEER = Path(__file__).with_name("run_peer_on_tiles.py")
PEERS = "trident", "lazyslide", "tiatoolbox"
EMBEDDINGS = {"resnet50": "timm:resnet50.a1_in1k", "dinov2": "hf:facebook/dinov2-small"}
LEAST_COSINE = 0.999


def imported(work, name, slide, mpp):
    """The model's folder, with int8 if that passes its check."""
    if (folder := work / "models" / name).exists():
        return folder
    if name in EMBEDDINGS:
        source = [EMBEDDINGS[name], "--kind", "embedding"]
    else:
        example = torch.zeros(1, 3, TILE_PX, TILE_PX)
        torch.onnx.export(load_network(name), example, work / "net.onnx", external_data=False)
        source = [work / "net.onnx", "--kind", "classifier", "--classes"]
        source += [",".join(f"c{it}" for it in range(CLASSES))]
        source += ["--mean", "imagenet", "--std", "imagenet"]
    run_wsiseg("model", "import", *source, "--mpp", mpp, "--window", TILE_PX, "--out", folder)
    subprocess.run([*WSISEG, "model", "quantize", folder, "--calibrate", slide], check=False)
    return folder


def show_times(timed):
    fastest = min(seconds for name, (seconds, _) in timed.items() if name in PEERS)
    for name, (seconds, gib) in timed.items():
        print(
            f"| {name} | {seconds:.1f} s | {gib:.2f} GiB | {fastest / seconds:.2f}x |", flush=True
        )


def agreement(table, answers):
    if "features" not in table:
        ours = table[[f"p_c{it}" for it in range(CLASSES)]].to_numpy()
        return np.mean(ours.argmax(1) == answers.argmax(1))
    ours = torch.from_numpy(np.stack(table["features"]))
    return torch.cosine_similarity(ours, torch.from_numpy(answers)).min().item()


def compare_network(work, python, slide, mpp, name, repeats):
    segment = [*WSISEG, "segment", slide, "--model", imported(work, name, slide, mpp), "--out"]
    timed = medians(work, {"wsiseg": [*segment, work / "wsiseg"]}, repeats)
    result = wsiseg.open_result(work / "wsiseg")
    table = result.tables[name]
    np.save(corners := work / "corners.npy", table[["x", "y"]].to_numpy(int))
    print(f"{name}, {len(table)} tiles")
    peers = {it: [python, RUN_PEER, it, slide, corners, name, work / it] for it in PEERS}
    show_times(timed | medians(work, peers, repeats))
    # Beyond the slide's edge, some peers read black.
    whole = (np.load(corners) + TILE_PX <= result.frame.stored_size).all(1)
    for peer in PEERS:
        least = agreement(table[whole], np.load(work / peer / "answers.npy")[whole])
        print(f"{peer}: {least:.5f}", "" if least >= LEAST_COSINE else "is not the same answer")


def compare_export(work, python, slide, mpp, repeats):
    tiles = wsiseg.tiles(slide, mpp=mpp, size=TILE_PX)
    np.save(corners := work / "corners.npy", tiles.corners)
    print(f"PNG, {len(tiles)} tiles")
    # LazySlide writes no tiles.
    commands = {
        peer: [python, RUN_PEER, peer, slide, corners, "png", work / peer]
        for peer in ("trident", "tiatoolbox")
    }
    commands["wsiseg"] = [*WSISEG, "tiles", slide, "--tile-mpp", mpp, "--size", TILE_PX]
    commands["wsiseg"] += ["--out", work / "wsiseg"]
    show_times(medians(work, commands, repeats))


def main(work, python, slide, repeats=3):
    (work := Path(work).resolve()).mkdir(parents=True, exist_ok=True)
    with wsiseg.open_slide(slide) as opened:
        mpp = opened.frame.mpp
    compare_export(work, python, slide, mpp, int(repeats))
    for name in ("resnet18", *EMBEDDINGS):
        compare_network(work, python, slide, mpp, name, int(repeats))


if __name__ == "__main__":
    main(*sys.argv[1:])

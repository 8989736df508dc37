"""`method: cells`, from drawn nuclei of two types to a model that finds and types others."""

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image

import wsiseg
from wsiseg.evaluation.metrics import nuclei_scores
from wsiseg.methods.decoders import decoded
from wsiseg.models.card import Card
from wsiseg.training.cells.patches import flows_of

CARD = Card(
    kind="instances", decoder="cellpose", classes=("a", "b"), mpp=1, window_px=192, stride_px=128
)


def drawn(seed, side=192):
    """Large pale nuclei are of type 1, and small dark ones of type 2."""
    rng, (ids, types) = np.random.default_rng(seed), np.zeros((2, side, side), np.uint8)
    for number, (x, y) in enumerate(np.mgrid[16:side:26, 16:side:26].reshape(2, -1).T, 1):
        kind, centre = int(rng.integers(1, 3)), (rng.integers(-3, 4, 2) + np.array([x, y])).tolist()
        for picture, value in [(ids, number), (types, kind)]:
            cv2.circle(picture, centre, 9 if kind == 1 else 5, value, -1)
    colours = np.array([(232, 165, 205), (160, 110, 185), (55, 30, 110)])
    return (colours[types] + rng.normal(0, 5, (side, side, 3))).astype(np.uint8), ids, types


def test_the_flows_that_are_taught_decode_to_their_nuclei():
    ids = drawn(0)[1].astype(np.int32)
    ids[:, 96:] = np.roll(ids, 11, axis=1)[:, 96:] + 100 * (np.roll(ids, 11, axis=1)[:, 96:] > 0)
    maps = np.concatenate([flows_of(ids), np.where(ids > 0, 5, -5)[None]]).astype(np.float32)
    assert nuclei_scores(decoded(maps, CARD), ids)["pq"] > 0.95


def test_it_learns_outlines_and_types(tmp_path):
    for seed in range(4):
        for folder, pixels in zip(("images", "masks", "types"), drawn(seed), strict=True):
            (tmp_path / "data" / folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / "data" / folder / f"{seed}.png")
    source = {"name": "drawn", "folder": "data", "mpp": 0.5, "held_out": ["2"], "test": ["3"]}
    bare = {"name": "bare", "folder": "data/images", "files": {"0.png": 0.5}, "steps": 10}
    settings = {"method": "cells", "data": [source], "self_training": bare, "types": ["large"]}
    settings |= {"steps": 110, "patch_px": 48, "batch_size": 6, "learning_rate": 0.006}
    (config := tmp_path / "cells.yaml").write_text(yaml.safe_dump(settings))
    with pytest.raises(wsiseg.UsageError, match="holds 2; name so many `types`"):
        wsiseg.train(config, tmp_path / "mine")
    config.write_text(yaml.safe_dump(settings | {"types": ["large", "small"]}))
    model = wsiseg.train(config, tmp_path / "mine")
    assert model.card.test_patients == {"drawn": ("3",)}
    image, (_, ids, types) = tmp_path / "data" / "images" / "3.png", drawn(3)
    wsiseg.segment(image, tmp_path / "out", model=model, mpp=0.5, workers=0)
    result = wsiseg.open_result(tmp_path / "out")
    table = result.tables["mine"]
    assert nuclei_scores(result.layer("mine").compute(), ids)["pq"] > 0.6
    at_centres = types[(table.y_um * 2).astype(int), (table.x_um * 2).astype(int)]
    assert np.mean(table.type_label == at_centres) > 0.9


def test_a_scrap_that_flows_to_a_nucleus_is_no_nucleus():
    ids = np.zeros((64, 64), np.int32)
    ids[20:34, 20:34] = ids[26:28, 35:37] = 1
    maps = np.concatenate([flows_of(ids), np.where(ids > 0, 5, -5)[None]]).astype(np.float32)
    assert np.bincount(decoded(maps, CARD).ravel())[1:].tolist() == [14 * 14]

"""How `colon`'s recipe, and variants of it, do on a laboratory that they have never seen.

python -m benchmarks.left_out WORK_FOLDER plain|wider|normalised|taught [glas|ebhi|kather|none]...

Each run trains one member briefly, from ImageNet weights, on colon alone and without the check of
the organ. It leaves out one labelled set and is scored on that set's test split, or leaves out
none and is scored on all three.
"""

import os
import sys
from pathlib import Path

import yaml

import wsiseg
from benchmarks.public_data import CONFIG
from wsiseg.records import read_yaml
from wsiseg.training.config import TrainingConfig

SETS = "glas", "ebhi", "kather"
SHORT_RUN = {
    "architecture": {"decoder_channels": [96, 48, 32], "members": ["scse"], "boundaries": True},
    "loss_weights": {"tumour_branch": 0},
    "start_from": None,
    "teacher": None,
    **{"patch_px": 128, "batch_size": 12, "steps": 1500, "checkpoint_every": 750},
    **{"scout_steps": 0, "guard_windows": 8},
}
RECIPES = {
    "plain": {},
    "wider": {"mpp": 2.4},
    "normalised": {"normalise_stains": True},
    "taught": {"teacher": {"steps": 750, "decoder_channels": [128, 64, 48]}},
}


def config_without(kind, recipe, work):
    settings = read_yaml(CONFIG)
    configs = TrainingConfig.checked(settings, CONFIG).sources
    sources = [
        source
        for source, config in zip(settings["data"], configs, strict=True)
        if config.kind != kind
        and config.teaches_members
        and (config.organ == "own" or config.outlines)
    ]
    for source in sources:
        if "outlines" in source:
            source["outlines"] = str(CONFIG.parent / source["outlines"])
    path, changes = work / f"without-{kind}.yaml", SHORT_RUN | RECIPES[recipe] | {"data": sources}
    path.write_text(yaml.safe_dump(settings | changes, sort_keys=False))
    return path


def main(work, recipe, *kinds):
    (work := Path(work, recipe)).mkdir(parents=True, exist_ok=True)
    folders = {source["kind"]: source["folder"] for source in read_yaml(CONFIG)["data"]}
    for kind in kinds or SETS:
        model = wsiseg.train(config_without(kind, recipe, work), work / f"without-{kind}")
        for scored in [kind] if kind in SETS else SETS:
            data, out = os.path.expandvars(folders[scored]), work / f"{scored}-without-{kind}"
            scores = wsiseg.evaluate(scored, data, out, model=model.folder)
            figures = {name: round(it, 3) for name, it in scores.items() if isinstance(it, float)}
            print(f"{recipe}, without {kind}, on {scored}:", figures)


if __name__ == "__main__":
    main(*sys.argv[1:])

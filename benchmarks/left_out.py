"""How `colon`'s recipe does on a laboratory that it has never seen.

python -m benchmarks.left_out WORK_FOLDER [glas|ebhi|kather]...

Each run trains one member briefly, from ImageNet weights, without one of the three labelled sets
and without the check of the organ, and is scored on that set's test split.
"""

import os
import sys
from pathlib import Path

import yaml

import wsiseg
from benchmarks.public_data import CONFIG
from wsiseg.records import read_yaml
from wsiseg.training.config import TrainingConfig

SHORT_RUN = {
    "architecture": {"decoder_channels": [96, 48, 32], "members": ["scse"]},
    "loss_weights": {"tumour_branch": 0},
    "start_from": None,
    "teacher": None,
    **{"patch_px": 128, "batch_size": 12, "steps": 1500, "checkpoint_every": 750},
    **{"scout_steps": 0, "guard_windows": 8},
}


def config_without(kind, work):
    settings = read_yaml(CONFIG)
    configs = TrainingConfig.checked(settings, CONFIG).sources
    sources = [
        source
        for source, config in zip(settings["data"], configs, strict=True)
        if config.kind != kind and config.teaches_members
    ]
    for source in sources:
        if "outlines" in source:
            source["outlines"] = str(CONFIG.parent / source["outlines"])
    path = Path(work, f"without-{kind}.yaml")
    path.write_text(yaml.safe_dump(settings | SHORT_RUN | {"data": sources}, sort_keys=False))
    return path


def main(work, *kinds):
    Path(work).mkdir(parents=True, exist_ok=True)
    folders = {source["kind"]: source["folder"] for source in read_yaml(CONFIG)["data"]}
    for kind in kinds or ("glas", "ebhi", "kather"):
        model = wsiseg.train(config_without(kind, work), Path(work, f"without-{kind}"))
        data, out = os.path.expandvars(folders[kind]), Path(work, f"scores-{kind}")
        scores = wsiseg.evaluate(kind, data, out, model=model.folder)
        print(kind, {name: round(it, 3) for name, it in scores.items() if isinstance(it, float)})


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The hybrid paper's claims at one small budget, on GlaS patients that are not trained on.

python -m benchmarks.paper_claims WORK_FOLDER [STEPS] [SEEDS]
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.mosaics import DATA
from wsiseg.datasets.glas import load_glas
from wsiseg.models.hybrid import Ensemble, HybridNetwork, normalise
from wsiseg.training import fit
from wsiseg.training.config import TrainingConfig
from wsiseg.training.data import TrainingData
from wsiseg.training.meanings import Meanings
from wsiseg.training.members import fit_member
from wsiseg.training.patches import PatchSampler
from wsiseg.training.pool import Pool, pieces_of
from wsiseg.training.scores import as_batch, ensemble_scores, pooled_scores, tally_of
from wsiseg.training.split import split_by_patient

MPP, PATCH_PX, BATCH, CLASSES, TUMOUR = 1.86, 192, 6, 3, [2]
HELD_OUT = [5, 6, 8, 13, 14, 15, 16]
TILE_PX = 32
MEANINGS = Meanings.of(range(CLASSES), TUMOUR)
U_NET = {"tumour_branch": 0, "classifier": 0}
MEMBERS = {
    "plain U-Net": ("plain", U_NET),
    "three branches": ("plain", {}),
    "three branches, SKM": ("skm", {}),
    "three branches, scSE": ("scse", {}),
}


def settings(steps, seed, **more):
    return TrainingConfig(
        data={"kind": "glas", "held_out_patients": HELD_OUT},
        **{"mpp": MPP, "batch_size": BATCH, "steps": steps, "checkpoint_every": steps},
        seed=seed,
        **more,
    )


def fitted(attention, config, data, checkpoint):
    # Members of an ensemble start from other weights and see other patches.
    index = int(attention == "scse")
    torch.manual_seed(config.seed * 100 + index)
    member = HybridNetwork(config.architecture, attention, range(CLASSES), pretrained=True)
    fit_member(member, index, config, data, checkpoint)
    return member


def tiles(batch):
    """(N, C, H, W) cut into (tiles, C, TILE_PX, TILE_PX)."""
    cut = batch.unfold(2, TILE_PX, TILE_PX).unfold(3, TILE_PX, TILE_PX)
    return cut.permute(0, 2, 3, 1, 4, 5).flatten(0, 2)


def patch_wise(config, data):
    """The same encoder gives one label to each tile, which it sees alone."""
    torch.manual_seed(config.seed)
    member = HybridNetwork(config.architecture, "plain", range(CLASSES), pretrained=True)
    head = torch.nn.Linear(member.classifier.in_features, CLASSES)
    parameters = [*member.encoder.parameters(), *head.parameters()]
    optimiser = torch.optim.AdamW(parameters, weight_decay=0.05, fused=True)

    sampler = PatchSampler(data.pool, PATCH_PX, MEANINGS)

    def logits(images):
        batch = tiles(normalise(torch.from_numpy(as_batch(images))))
        return head(member.encode(batch)[-1].mean((2, 3)))

    for step in range(1, config.steps + 1):
        rng = np.random.default_rng([config.seed, 0, step])
        patches = [sampler.patch(rng) for _ in range(BATCH)]
        labels = torch.from_numpy(np.stack([each.labels for each in patches])).long()
        shares = tiles(F.one_hot(labels, CLASSES).permute(0, 3, 1, 2).float()).mean((2, 3))
        optimiser.param_groups[0]["lr"] = config.learning_rate * fit.schedule(step / config.steps)
        optimiser.zero_grad()
        F.cross_entropy(logits([each.rgb for each in patches]), shares).backward()
        optimiser.step()
    member.eval()
    tallies = []
    for image in data.held_out_images:
        height, width = image.labels.shape
        rgb = np.pad(image.rgb, [(0, -height % TILE_PX), (0, -width % TILE_PX), (0, 0)], "reflect")
        coarse = logits([rgb]).detach().numpy().T.reshape(CLASSES, len(rgb) // TILE_PX, -1)
        fine = coarse.repeat(TILE_PX, 1).repeat(TILE_PX, 2)
        tallies.append(tally_of({"probabilities": fine[:, :height, :width]}, image, MEANINGS))
    return pooled_scores(tallies)


def main(work, steps=400, seeds=2):
    Path(work).mkdir(parents=True, exist_ok=True)
    torch.set_flush_denormal(True)
    steps, rows = int(steps), {}
    split = split_by_patient(load_glas(DATA / "glas"), settings(steps, 0).data, 0)
    pool = Pool.of(pieces_of(split.training, MPP, PATCH_PX, MEANINGS))
    held_out = {"GlaS": [each.read(MPP) for each in split.held_out]}
    data = TrainingData(MEANINGS, pool, held_out, f"{steps}")

    def scored(members, use_tumour_branch):
        return ensemble_scores(Ensemble(members, use_tumour_branch), held_out, MEANINGS)

    for seed in range(int(seeds)):
        scores, members = {"patch-wise classification": patch_wise(settings(steps, seed), data)}, []
        for name, (attention, weights) in MEMBERS.items():
            config = settings(steps, seed, loss_weights=weights)
            members.append(fitted(attention, config, data, Path(work, f"{name} {seed}.pt")))
            scores[name] = scored(members[-1:], False)
        scores["ensemble of SKM and scSE"] = scored(members[-2:], False)
        scores["the same, with the tumour branch's answer"] = scored(members[-2:], True)
        for name, each in scores.items():
            rows.setdefault(name, []).append(each)
    for name, runs in rows.items():
        cells = (" / ".join(f"{run[key]:.3f}" for run in runs) for key in runs[0])
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])

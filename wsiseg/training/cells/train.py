"""`train` for `method: cells`: a model of typed nuclei, from labelled images and bare slides."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from wsiseg.datasets.nuclei import NucleusField, load_nuclei
from wsiseg.errors import UsageError
from wsiseg.methods.decoders import decoded, object_types
from wsiseg.models.card import Card
from wsiseg.models.cpu import CpuRuntime
from wsiseg.models.folder import CARD_FILE, GRAPH_FILES, Model, load_model, write_card
from wsiseg.models.tracing import trace
from wsiseg.pipeline.tiles import tiles
from wsiseg.progress import OnProgress
from wsiseg.records import read_yaml
from wsiseg.results.files import require_own_folder, write_whole
from wsiseg.slides.opening import open_at
from wsiseg.training.cells.config import CellTraining, SelfTraining
from wsiseg.training.cells.course import cell_course, enlarged, field_scores
from wsiseg.training.cells.network import MEAN, SHAPE_MAPS, STD, CellNetwork
from wsiseg.training.cells.patches import CellSampler
from wsiseg.training.config import folder_beside
from wsiseg.training.fit import fit, without_denormals
from wsiseg.training.int8 import CALIBRATION_WINDOWS, compare_objects, write_int8

log = logging.getLogger(__name__)

CHECKPOINTS = "labelled.pt", "self-trained.pt"
WINDOW_PX, STRIDE_PX = 560, 512
FIELD_PX = 256
# A type that the network gives itself is learned from only where it is this sure.
SURE_TYPE = 0.7
SELF_TRAINING_RATE = 0.5
# Higher ones score better on plain images, but worse on those of colon.
OBJECT_CUTS = (None, 0.75, 1.0, 1.25)


@dataclass
class _Data:
    fields: list[NucleusField] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    held_out: list[NucleusField] = field(default_factory=list)

    def add(self, fields: Sequence[NucleusField], weight: float) -> None:
        self.fields += fields
        self.weights += [weight / len(fields) for _ in fields]


def train_cells(config: str | Path, out: str | Path, on_progress: OnProgress) -> Model:
    path, out = Path(config), Path(out)
    settings = CellTraining.checked(read_yaml(path), path)
    require_own_folder(out, (*GRAPH_FILES.values(), CARD_FILE, *CHECKPOINTS))
    data, card = _labelled(settings, path)
    torch.manual_seed(settings.seed)
    network = CellNetwork(len(settings.types))
    out.mkdir(parents=True, exist_ok=True)

    def stage(own: CellTraining, name: str) -> None:
        sampler = CellSampler(data.fields, data.weights, own.patch_px)
        course = cell_course(network, own, card, sampler, data.held_out)
        with without_denormals():
            fit(network, course, out / name, lambda n: on_progress(name[:-3], n / own.steps))

    stage(settings, CHECKPOINTS[0])
    if bare := settings.self_training:
        data.add([*_self_labelled(network, card, bare, path)], bare.weight)
        rate = settings.learning_rate * SELF_TRAINING_RATE
        changes = {"steps": bare.steps, "learning_rate": rate, "seed": settings.seed + 1}
        stage(settings.model_copy(update=changes), CHECKPOINTS[1])
    _write_model(network, _with_best_cut(network, card, data.held_out), data, out)
    return load_model(out)


def _labelled(settings: CellTraining, path: Path) -> tuple[_Data, Card]:
    data, tests = _Data(), dict[str, tuple[str, ...]]()
    names: dict[str, dict[str, str]] = {"train": {}, "held_out": {}}
    for source in settings.data:
        fields: dict[str, list[NucleusField]] = {"train": [], "held_out": data.held_out}
        for each in load_nuclei(folder_beside(path, source.folder), source.mpp):
            if (side := source.side_of(each.example.name)) == "test":
                tests[source.name] = (*tests.get(source.name, ()), each.example.name)
                continue
            fields[side].append(read := each.read(settings.mpp))
            if read.types.max() > len(settings.types):
                raise UsageError(f"{each.types} holds {read.types.max()}; name so many `types`")
            names[side][each.example.fingerprint()] = each.example.name
        data.add(fields["train"], source.weight)
    if not data.fields or not data.held_out:
        raise UsageError(f"{path}: name some images as `held_out`, and leave some to train on")
    sources = [it.name for it in settings.data]
    if bare := settings.self_training:
        sources.append(f"{bare.name}, model-labelled: {', '.join(bare.files)}")
    values = {
        **{"kind": "instances", "decoder": "cellpose", "classes": ("background", "nucleus")},
        **{"object_types": settings.types, "window_px": WINDOW_PX, "stride_px": STRIDE_PX},
        **{"mean": (MEAN,) * 3, "std": (STD,) * 3, "activation": "sigmoid"},
        **{"trained_on": names["train"], "held_out": names["held_out"], "test_patients": tests},
        **settings.model_dump(include={"mpp", "tumour_types", "valid_for", "terms", "notes"}),
    }
    return data, Card.checked(values | {"training_data": "; ".join(sources)}, path)


def _self_labelled(
    network: CellNetwork, card: Card, bare: SelfTraining, path: Path
) -> Iterator[NucleusField]:
    rng = np.random.default_rng(0)
    for name, mpp in bare.files.items():
        log.info("labelling %s", name)
        with open_at(folder_beside(path, bare.folder) / name, None, mpp) as slide:
            places = tiles(slide, mpp=card.mpp, size=FIELD_PX)
            for index in rng.permutation(len(places))[: bare.fields_each].tolist():
                rgb = places[index].rgb
                maps = network.maps(torch.tensor(rgb), with_flips=True)
                ids = decoded(maps.numpy(), card)
                types = np.zeros(ids.shape, np.uint8)
                if card.object_types:
                    is_sure = maps[SHAPE_MAPS:].softmax(0).amax(0).numpy() >= SURE_TYPE
                    types = object_types(ids, maps.numpy(), card) * is_sure
                yield NucleusField(rgb, enlarged(ids), enlarged(types), is_parted=True)


def _with_best_cut(network: CellNetwork, card: Card, held_out: Sequence[NucleusField]) -> Card:
    answers = [network.maps(torch.from_numpy(field.rgb)).numpy() for field in held_out]
    cards = [card.model_copy(update={"least_object_logit": cut}) for cut in OBJECT_CUTS]
    scored = [(field_scores(answers, held_out, each), each) for each in cards]
    scores, best = max(scored, key=lambda each: each[0]["pq"] + each[0]["aji"])
    return best.model_copy(update={"held_out_scores": scores})


def _write_model(network: CellNetwork, card: Card, data: _Data, out: Path) -> None:
    fp32, int8 = out / GRAPH_FILES["fp32"], out / GRAPH_FILES["int8"]
    write_whole(fp32, trace(network.cpu(), card.window_px, ["maps"]).SerializeToString())

    def window(field: NucleusField) -> np.ndarray:
        rgb = field.rgb[:WINDOW_PX, :WINDOW_PX]
        return np.pad(rgb, [(0, WINDOW_PX - it) for it in rgb.shape[:2]] + [(0, 0)], "reflect")

    spread = data.fields[:: max(1, len(data.fields) // CALIBRATION_WINDOWS)]
    write_int8(fp32, card, map(window, spread), int8)
    runtimes = CpuRuntime(fp32, card), CpuRuntime(int8, card)
    check = compare_objects(*runtimes, card, map(window, data.held_out))
    write_card(out, card.model_copy(update={"int8_check": check}))

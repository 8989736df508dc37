"""A model is a folder of data: a card, ONNX graphs, and feature statistics. No code, no pickle."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from wsiseg.errors import UsageError
from wsiseg.models.card import Card, Precision
from wsiseg.models.network import Network, RunPrecision
from wsiseg.models.runtime import Runtime
from wsiseg.records import suggestion

BUNDLED = Path(__file__).parent / "bundled"
CARD_FILE = "card.json"
GRAPH_FILES: dict[Precision, str] = {"fp32": "model.onnx", "int8": "model.int8.onnx"}
FAMILIARITY_FILE = "familiarity.safetensors"
SCOUT_FOLDER = "scout"
# The keys of a card that change no answer and no figure.
DESCRIPTIVE = {
    *("format_version", "valid_for", "terms", "notes", "training_data", "trained_on", "held_out"),
    *("test_patients", "held_out_scores", "int8_check", "bf16_check"),
}


@dataclass(frozen=True, repr=False)
class Model(Network):
    name: str
    folder: Path
    card: Card

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.card.kind}, {self.card.mpp:g} µm/px>"

    def runtime(self, precision: RunPrecision) -> Runtime:
        if precision == "fp16":
            from wsiseg.models.cuda import TorchRuntime

            return TorchRuntime(self)
        from wsiseg.models.cpu import CpuRuntime

        return CpuRuntime(self.graph(precision), self.card, in_bf16=precision == "bf16")

    @property
    def files(self) -> list[Path]:
        return [self.folder]

    @property
    def runs_on_gpu(self) -> bool:
        return self.card.architecture is not None

    def graph(self, precision: Precision) -> Path:
        return self.folder / GRAPH_FILES["fp32" if precision == "bf16" else precision]

    @property
    def has_checked_int8(self) -> bool:
        check = self.card.int8_check
        return bool(check and check.passed and self.graph("int8").is_file())

    @property
    def familiarity_file(self) -> Path | None:
        file = self.folder / FAMILIARITY_FILE
        return file if file.is_file() else None

    @property
    def scout(self) -> Model | None:
        folder = self.folder / SCOUT_FOLDER
        return load_model(folder) if (folder / CARD_FILE).is_file() else None

    def content_hash(self) -> str:
        return self._hash_with(meaning_of(self.card))

    def format_1_hash(self) -> str:
        return self._hash_with((self.folder / CARD_FILE).read_bytes())

    def _hash_with(self, card: bytes) -> str:
        digest = hashlib.sha256(hashlib.sha256(card).digest())
        for name in (*GRAPH_FILES.values(), FAMILIARITY_FILE):
            if (self.folder / name).is_file():
                with (self.folder / name).open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


def meaning_of(card: Card) -> bytes:
    """The same however a card is laid out or described."""
    return card.model_dump_json(exclude=DESCRIPTIVE, exclude_defaults=True).encode()


def bundled_names() -> list[str]:
    return sorted(card.parent.name for card in BUNDLED.glob(f"*/{CARD_FILE}"))


def load_model(name_or_folder: str | Path) -> Model:
    """A bundled model by its bare name, or any model by its folder."""
    is_bundled = isinstance(name_or_folder, str) and name_or_folder in bundled_names()
    folder = BUNDLED / name_or_folder if is_bundled else Path(name_or_folder).resolve()
    if not folder.is_dir():
        hint = suggestion(folder.name, bundled_names())
        raise UsageError(
            f"'{name_or_folder}' is neither a model folder nor a bundled model; {hint}"
        )
    for name in (CARD_FILE, GRAPH_FILES["fp32"]):
        if not (folder / name).is_file():
            raise UsageError(f"{folder} is not a whole model folder: it has no {name}")
    try:
        values = json.loads((folder / CARD_FILE).read_bytes())
    except ValueError as error:
        raise UsageError(f"{folder / CARD_FILE} is not JSON: {error}") from error
    return Model(folder.name, folder, Card.checked(values, folder / CARD_FILE))


def write_card(folder: Path, card: Card) -> None:
    (folder / CARD_FILE).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")

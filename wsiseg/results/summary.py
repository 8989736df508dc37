"""The fields of `summary.json`. docs/results.md gives their meanings."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from wsiseg.errors import DamagedResult, UsageError, one_line
from wsiseg.figures import Combining, Figure
from wsiseg.geometry import BoxUm, Colour, Tiling
from wsiseg.layers import FINDINGS, LayerKind, LayerRole
from wsiseg.models.card import Card
from wsiseg.records import Strict
from wsiseg.results.format_1 import migrate
from wsiseg.slides.frame import Frame
from wsiseg.slides.roles import Role

FORMAT_VERSION = 3
SUMMARY_FILE = "summary.json"
# `pending` appears only in the tables, for a slide that has no result yet.
Status = Literal["done", "partial", "out_of_domain", "failed", "pending"]


class Measuring(Strict):
    """The settings that turn stored layers into figures. Changing them recomputes no layer."""

    merge_distance_um: float = Field(200, ge=0, le=5000)
    min_lesion_area_um2: float = Field(30_000, ge=100)
    sure_confidence: float = Field(0.9, ge=0, le=1)
    possible_confidence: float = Field(0.5, ge=0, le=1)
    trust_model: bool = False
    outline_gap_um: float = Field(1000, ge=200, le=5000)
    min_dissection_cellularity: float = Field(0.2, ge=0, le=1)
    min_dissection_mm2: float = Field(25, ge=0)


class Lesion(BaseModel):
    """A lesion, a possible lesion, a candidate that was dismissed, or a small focus."""

    id: int
    area_mm2: float
    longest_diameter_mm: float
    x_um: float
    y_um: float
    # Results of format 1 have neither. See `models/confidence.py`.
    confidence: float | None = None
    certainty: float | None = None
    # The pools that belong to it. They are no part of `area_mm2`.
    adjoining_mm2: float = 0
    all_cell_count: int | None = None
    tumour_cell_count: int | None = None
    tumour_cellularity: float | None = None
    # The corners of its convex hull.
    envelope_um: list[tuple[float, float]]


class Doubt(BaseModel):
    """A square in which the members of an ensemble disagree about tumour."""

    x_um: float
    y_um: float
    side_um: float
    disputed_mm2: float


class SpeckCluster(BaseModel):
    """Microcalcifications that lie together. The farthest is `radius_um` from the centre."""

    id: int
    x_um: float
    y_um: float
    radius_um: float
    specks: int
    specks_per_cm2: int
    dense: bool


class Row(BaseModel):
    """The figures of one model on one slide, as in a row of `slides.csv`."""

    status: Status = "done"
    reason: str = ""
    model: str | None = None
    tissue_mm2: float | None = None
    unassessed_mm2: float | None = None
    tumour_mm2: float | None = None
    whole_tumour_mm2: float | None = None
    tumour_burden: float | None = None
    tumour_share: float | None = None
    lesion_count: int | None = None
    longest_diameter_mm: float | None = None
    speck_mm2: float | None = None
    unfamiliar_mm2: float | None = None
    unreadable_mm2: float | None = None
    excluded_mm2: float | None = None
    nuclei_count: int | float | None = None
    nuclei_per_mm2: float | None = None
    gland_mm2: float | None = None
    region_count: int | float | None = None
    cluster_count: int | float | None = None
    dense_cluster_count: int | float | None = None
    most_specks_per_cm2: int | float | None = None
    whole_tumour_from: Literal["envelope", "model", "regions"] | None = None
    domain_check: Literal["passed", "failed", "overridden", "not checked"] | None = None
    foreignness: float | None = None
    possible_lesion_count: int | None = None
    possible_mm2: float | None = None
    bed_unassessed_mm2: float | None = None
    tumour_outside_bed_mm2: float | None = None
    artefact_mm2: float | None = None
    viable_tumour_from: Literal["epithelium", "labels"] | None = None
    tumour_burden_tight: float | None = None
    tumour_burden_loose: float | None = None
    whole_tumour_length_mm: float | None = None
    whole_tumour_width_mm: float | None = None
    small_focus_count: int | None = None
    tumour_stroma_mm2: float | None = None
    stroma_share: float | None = None
    hot_spot_stroma_share: float | None = None
    stroma_high: bool | None = None
    all_cell_count: int | None = None
    tumour_cell_count: int | None = None
    tumour_cellularity: float | None = None
    dissection_mm2: float | None = None
    dissection_cell_count: int | None = None
    dissection_cellularity: float | None = None
    dissection_adequate: bool | None = None


# The columns that every table has, and that any method's figure of that name fills.
STANDING_FIGURES = (
    *("nuclei_count", "nuclei_per_mm2", "gland_mm2", "region_count"),
    *("cluster_count", "dense_cluster_count", "most_specks_per_cm2"),
)


class MeasuredFigure(BaseModel):
    """A figure that a method declared, with all that tables and pages need to show it."""

    label: str
    unit: str
    value: int | float | None
    combining: Combining
    # For a ratio: what it is a ratio to.
    weight: float | None = None


class Figures(Row):
    class_mm2: dict[str, float] = {}
    compartment_mm2: dict[str, float] = {}
    # Those of the compartments that belong to a lesion where they touch one.
    pool_compartments: tuple[str, ...] = ()
    ranges: dict[str, tuple[float, float]] = {}
    lesions: list[Lesion] = []
    possible_lesions: list[Lesion] = []
    # Only the surest are listed.
    dismissed: list[Lesion] = []
    dismissed_count: int | None = None
    small_foci: list[Lesion] = []
    # The corners of each part, where the whole tumour is its envelope.
    whole_tumour_um: list[list[tuple[float, float]]] = []
    hot_spot_um: tuple[float, float] | None = None
    dissection_um: list[tuple[float, float]] = []
    doubts: list[Doubt] = []
    clusters: list[SpeckCluster] = []


class ObjectCounts(BaseModel):
    """The objects of one layer, each counted where its centre lies."""

    count: int
    per_mm2: float | None = None
    mean_area_um2: float | None = None
    # By model and then by class, with `not assessed` for the tissue that the model's figures omit.
    per_class: dict[str, dict[str, int]] = {}
    per_type: dict[str, int] = {}


class StoredLayer(BaseModel):
    path: str
    # Where the frame has no scale, this counts the image's own pixels.
    mpp: float
    classes: tuple[str, ...]
    kind: LayerKind
    colours: tuple[Colour, ...]
    # The method that made it. The layer of unreadable area belongs to none.
    method: str | None
    role: LayerRole
    # For objects and tiles: the Parquet file with a row for each.
    table: str | None = None
    # For tiles. The layer then has a pixel for each stride.
    tiling: Tiling | None = None
    tumour_classes: tuple[str, ...] = ()

    @property
    def files(self) -> list[str]:
        return [self.path, self.table] if self.table else [self.path]


class Seconds(BaseModel):
    """Workers' time on blocks, summed over the workers."""

    read: float = 0
    compute: float = 0
    write: float = 0
    wait: float = 0

    @classmethod
    def summed(cls, parts: Iterable[Mapping[str, float]]) -> Seconds:
        total: Counter[str] = Counter()
        for part in parts:
            total.update(part)
        return cls(**{activity: round(seconds, 3) for activity, seconds in total.items()})


class Details(BaseModel, extra="allow"):
    """Provenance that does not change a result."""

    card: Card | None = None


class MethodRun(BaseModel):
    """How one method's layers were made."""

    fingerprint: str
    settings: dict[str, Any]
    details: Details
    figures: list[Figure] = []
    note: str = ""
    versions: dict[str, str]
    finished: str
    block_px: int
    blocks: int
    seconds: Seconds = Seconds()
    # The fingerprint together with what could be read of the slide before this method ran.
    basis: str
    unreadable_um: list[BoxUm] = []
    # Why the method may be wrong on this slide.
    caveat: str = ""
    blocks_to_retry: list[tuple[int, int]] = []


class SourceFile(BaseModel):
    path: str
    format: str
    bytes: int
    content_hash: str
    frame: Frame
    mpp_source: str
    # No tissue was looked for: the tissue layer is the whole picture, and has no area to report.
    is_whole_field: bool = False


class StoredRegions(BaseModel):
    """A copy of the tumour bed and exclusions that a user drew."""

    file: str
    roles: dict[str, Role] = {}


class Provenance(BaseModel):
    source: SourceFile | None = None
    methods: dict[str, MethodRun] = {}
    # Why each method that was asked for could not run on this slide.
    skipped: dict[str, str] = {}
    # Whether tiles of a reduced level were damaged, and were drawn from a finer one.
    has_redrawn_tiles: bool = False
    regions: StoredRegions | None = None
    measuring: Measuring = Measuring()


class Summary(Figures):
    """The top level repeats the first model's figures, with the status of the slide as a whole."""

    format_version: int = FORMAT_VERSION
    slide: str
    case: str | None = None
    models: dict[str, Figures] = {}
    figures: dict[str, MeasuredFigure] = {}
    objects: dict[str, ObjectCounts] = {}
    drawn_regions: list[dict[str, Any]] = []
    layers: dict[str, StoredLayer] = {}
    seconds: Seconds = Seconds()
    provenance: Provenance = Provenance()

    def as_json(self) -> str:
        content = self.model_dump(mode="json")
        first = {key: content.pop(key) for key in ("format_version", "slide", "case")}
        return json.dumps(first | content, indent=1, allow_nan=False)

    def layer_for(self, role: LayerRole, method: str | None = None) -> str | None:
        """The name of the first layer in that role, of one method or of any."""
        for name, layer in self.layers.items():
            if layer.role == role and method in (None, layer.method):
                return name
        return None

    def types_of(self, objects: str) -> StoredLayer | None:
        """The layer that gives a layer's objects their types."""
        own = self.layers[objects]
        name = self.layer_for("types", own.method) if own.role == "answer" else None
        is_typed = name and own.kind == "objects" and self.layers[name].mpp == own.mpp
        return self.layers[name] if name and is_typed else None

    @property
    def cell_layer(self) -> str | None:
        """The first layer of objects of which some may be tumour cells."""
        typed = {name: self.types_of(name) for name in self.findings}
        return next((name for name, it in typed.items() if it and it.tumour_classes), None)

    def untrusted_model(self, layer: str) -> str | None:
        """The model whose answer a layer holds, if that model does not know the slide's tissue."""
        stored = self.layers[layer]
        figures = self.models.get(stored.method or "")
        is_refused = figures is not None and figures.domain_check == "failed"
        return (
            stored.method if is_refused and stored.role not in ("unfamiliar", "foreign") else None
        )

    @property
    def cards(self) -> dict[str, Card]:
        """Of the models that are measured for lesions and burden."""
        cards = {name: run.details.card for name, run in self.provenance.methods.items()}
        return {name: card for name, card in cards.items() if card}

    @property
    def findings(self) -> list[str]:
        """The layers that hold what the other methods found."""
        layers, cards = self.layers.items(), self.cards
        return [name for name, it in layers if it.role in FINDINGS and it.method not in cards]

    @property
    def layer_files(self) -> list[str]:
        return [file for layer in self.layers.values() for file in layer.files]

    @property
    def source(self) -> SourceFile:
        if self.provenance.source is None:
            raise UsageError(f"{self.slide} has no layers: {self.reason}")
        return self.provenance.source


def read_summary(folder: Path) -> Summary:
    path = folder / SUMMARY_FILE
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format {content['format_version']}; it needs a newer wsiseg"
            )
        migrate(content)
        # The folder names the slide, so a result that was renamed keeps working.
        return Summary.model_validate(content | {"slide": folder.name})
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UsageError(f"{folder} is not a finished result: it has no {SUMMARY_FILE}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedResult(
            f"{path} is damaged ({one_line(error)[:100]}); run `segment` again to mend it"
        ) from error


def result_folders(path: Path) -> list[Path]:
    """The slide folder at `path`, or those in the output folder at `path`."""
    if (path / SUMMARY_FILE).is_file():
        return [path]
    return sorted(file.parent for file in path.glob(f"*/{SUMMARY_FILE}"))

"""The settings of `segment`, from a YAML file, options, or both."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, model_validator

from wsiseg.methods.calcifications.settings import CalcificationSettings
from wsiseg.methods.glands.classifier import bundled_classifiers
from wsiseg.methods.glands.method import GlandSettings
from wsiseg.methods.nuclei.method import NucleiSettings
from wsiseg.methods.regions.settings import RegionSettings
from wsiseg.models.card import Precision
from wsiseg.models.folder import bundled_names
from wsiseg.records import Strict, read_yaml
from wsiseg.results.summary import Measuring
from wsiseg.slides.pixel_size import STATED_MPP
from wsiseg.slides.roles import Role, plain_roles


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


class Tls(Strict):
    ca_file: FilePath
    cert: FilePath
    key: FilePath


class JobQueue(Strict):
    kind: Literal["slurm", "pbs", "sge", "lsf", "htcondor", "oar", "moab"]
    jobs: int = Field(gt=0)
    # How long the run waits while none of its jobs has a worker.
    wait_h: float = Field(48, gt=0)
    # Passed to dask-jobqueue as they are: cores, memory, walltime, queue and so on.
    options: dict[str, Any] = Field(default_factory=dict)


class Settings(Measuring):
    model: Annotated[tuple[str | Path, ...], BeforeValidator(_as_list)] = ()
    method: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    # A folder that `wsiseg train` wrote, in place of the bundled detector.
    tissue_detector: Path | None = None
    keep_artefacts: bool = False
    nuclei: NucleiSettings = NucleiSettings()
    glands: GlandSettings = GlandSettings()
    # The method `regions`. The key of that name is the user's own outlines.
    region_graph: RegionSettings = RegionSettings()
    calcifications: CalcificationSettings = CalcificationSettings()
    mpp: float | None = Field(None, ge=STATED_MPP[0], le=STATED_MPP[1])
    precision: Precision | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    tta: bool = False
    fast: bool = False
    regions: Path | None = None
    roles: Annotated[dict[str, Role], AfterValidator(plain_roles)] = Field(default_factory=dict)
    overwrite: bool = False
    drop: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    dry_run: bool = False
    workers: int | None = Field(None, ge=1, le=1024)
    scheduler: str | None = None
    tls: Tls | None = None
    jobqueue: JobQueue | None = None
    block_px: int | None = Field(None, ge=64, le=8192, multiple_of=64)
    hang_after_s: float = Field(120, gt=0)

    @model_validator(mode="after")
    def _names_one_cluster(self) -> Self:
        given = [key for key in ("workers", "scheduler", "jobqueue") if getattr(self, key)]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} each choose the cluster; give only one")
        if bool(self.tls) != (self.scheduler or "").startswith("tls://"):
            raise ValueError("`tls` (ca_file, cert, key) and a scheduler at tls://... go together")
        return self

    @property
    def measuring(self) -> dict[str, Any]:
        """Only those that were given. The others stay as the batch has them."""
        return self.model_dump(include=self.model_fields_set & Measuring.model_fields.keys())


def load_settings(config: Path | None, options: dict[str, Any]) -> Settings:
    """Options that are given win over the file. Paths in the file are relative to the file."""
    given = {key: value for key, value in options.items() if value is not None}
    if config is None:
        return Settings.checked(given, "settings")
    values = {key: value for key, value in read_yaml(config).items() if value is not None}
    beside = config.parent
    if isinstance(models := _as_list(values.get("model")), list):
        values["model"] = [
            name if name in bundled_names() else beside / str(name) for name in models
        ]
    for method, key, bundled in [
        ("nuclei", "refiner", ["bundled"]),
        ("glands", "classifier", bundled_classifiers()),
    ]:
        if isinstance(own := values.get(method), dict) and own.get(key) not in [None, *bundled]:
            own[key] = beside / str(own[key])
    for key in {"regions", "tissue_detector"} & values.keys():
        values[key] = beside / str(values[key])
    if isinstance(values.get("tls"), dict):
        values["tls"] = {key: beside / str(file) for key, file in values["tls"].items()}
    return Settings.checked(values | given, config)

"""The settings of `segment`, from a YAML file, options, or both."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, InstanceOf

from wsiseg.cluster.settings import ClusterSettings
from wsiseg.errors import UsageError
from wsiseg.methods.base import Method
from wsiseg.methods.base import Settings as MethodSettings
from wsiseg.methods.registry import (
    Found,
    find_method,
    installed_methods,
    is_method,
    is_method_file,
    settings_key,
)
from wsiseg.models.card import Precision
from wsiseg.models.folder import bundled_names
from wsiseg.models.network import Network
from wsiseg.records import read_yaml, suggestion
from wsiseg.results.summary import Measuring
from wsiseg.slides.pixel_size import STATED_MPP
from wsiseg.slides.roles import Role, plain_roles


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _runnable(value: Any) -> Any:
    is_class = isinstance(value, type) and issubclass(value, Method)
    if not (is_class or isinstance(value, str | Path | Method | Network)):
        raise ValueError(
            f"a {type(value).__name__} cannot be run as it is; "
            "wrap it with wsiseg.from_function or wsiseg.from_torch"
        )
    return value


Runnables = Annotated[
    tuple[Annotated[Any, AfterValidator(_runnable)], ...], BeforeValidator(_as_list)
]


class Settings(Measuring, ClusterSettings):
    model: Runnables = ()
    method: Runnables = ()
    # By each method's own key, where that was given.
    of_methods: dict[str, InstanceOf[MethodSettings]] = Field(default_factory=dict)
    # A folder that `wsiseg train` wrote, in place of the bundled detector.
    tissue_detector: Path | None = None
    keep_artefacts: bool = False
    mpp: float | None = Field(None, ge=STATED_MPP[0], le=STATED_MPP[1])
    precision: Precision | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    tta: bool = False
    fast: bool = False
    regions: Path | None = None
    roles: Annotated[dict[str, Role], AfterValidator(plain_roles)] = Field(default_factory=dict)
    group_by: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    overwrite: bool = False
    drop: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()
    dry_run: bool = False
    block_px: int | None = Field(None, ge=64, le=8192, multiple_of=64)

    @property
    def measuring(self) -> dict[str, Any]:
        """Only those that were given. The others stay as the batch has them."""
        return self.model_dump(include=self.model_fields_set & Measuring.model_fields.keys())

    @property
    def description(self) -> str:
        return ", ".join(f"{key}={getattr(self, key)!r}" for key in sorted(self.model_fields_set))


def load_settings(config: Path | None, options: Mapping[str, Any]) -> Settings:
    """Options that are given win over the file. Paths in the file are relative to the file."""
    given = {key: value for key, value in options.items() if value is not None}
    in_file, origin = _read(config) if config else {}, config or "settings"
    values = in_file | given
    if "method" in values:
        methods = _as_list(values["method"])
        values["method"] = [find_method(it) if is_method_file(it) else it for it in methods]
    of_methods = {}
    for key in [key for key in values if key not in Settings.model_fields]:
        del values[key]
        own = _method_with_key(key, values.get("method", []), origin).Settings
        first = own.checked(in_file.get(key, {}), f"{origin}: {key}")
        first = first.beside(config.parent) if config else first
        stated = {name: getattr(first, name) for name in first.model_fields_set}
        later = given.get(key, {})
        of_methods[key] = own.checked(stated | later if isinstance(later, dict) else later, key)
    return Settings.checked(values | {"of_methods": of_methods} if of_methods else values, origin)


def _method_with_key(key: str, asked: list[Any], origin: object) -> Found:
    methods: list[Found] = [*filter(is_method, asked), *installed_methods()]
    keys = {settings_key(method): method for method in reversed(methods)}
    if key not in keys:
        known = [*(name for name in Settings.model_fields if name != "of_methods"), *keys]
        raise UsageError(f"{origin}: unknown key '{key}'; {suggestion(str(key), known)}")
    return keys[key]


def _read(config: Path) -> dict[str, Any]:
    values = {key: value for key, value in read_yaml(config).items() if value is not None}
    beside = config.parent
    if "model" in values:
        models = _as_list(values["model"])
        values["model"] = [it if it in bundled_names() else beside / str(it) for it in models]
    if "method" in values:
        methods = _as_list(values["method"])
        values["method"] = [beside / it if is_method_file(it) else str(it) for it in methods]
    for key in {"regions", "tissue_detector"} & values.keys():
        values[key] = beside / str(values[key])
    if isinstance(values.get("tls"), dict):
        values["tls"] = {key: beside / str(file) for key, file in values["tls"].items()}
    return values

"""Records that people type: settings, training configs and model cards."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from wsiseg.errors import UsageError

MAX_YAML_BYTES = 1_000_000


class Strict(BaseModel):
    """An unknown key is a mistake, and the error suggests the right one."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(
                    f"unknown key '{key}'; {suggestion(str(key), list(cls.model_fields))}"
                )
        return values

    @field_validator("*", mode="before")
    @classmethod
    def _no_yes_for_a_number(cls, value: Any, field: ValidationInfo) -> Any:
        """YAML reads `yes` as true, which would pass for 1."""
        if (
            isinstance(value, bool)
            and cls.model_fields[str(field.field_name)].annotation is not bool
        ):
            raise ValueError("yes or no is not a number or a name")
        return value

    @classmethod
    def checked(cls, values: Mapping[str, Any], origin: object) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = (
                ": ".join([*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")])
                for problem in error.errors()
            )
            raise UsageError(f"{origin}: {'; '.join(problems)}") from error


def suggestion(word: str, choices: list[str]) -> str:
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(choices)}"


class _NoRepeatedKeys(yaml.SafeLoader):
    """YAML lets the last of two equal keys win, which would drop a setting without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key in keys:
            if keys.count(key) > 1:
                raise yaml.YAMLError(f"the key '{key}' is given twice")
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise UsageError(f"{path}: a settings file has at most {MAX_YAML_BYTES:,} bytes")
        values = yaml.load(path.read_bytes(), _NoRepeatedKeys) or {}
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"{path}: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise UsageError(f"{path}: expected lines of the form 'key: value'")
    return values


def yaml_value(text: str, origin: str) -> Any:
    try:
        return yaml.load(text, _NoRepeatedKeys)
    except yaml.YAMLError as error:
        raise UsageError(f"{origin}: {' '.join(str(error).split())}") from error

"""Renders the page templates. Every value is escaped, so a slide's name stays text."""

import base64
import math
from collections.abc import Mapping
from functools import cache
from typing import Any
from urllib.parse import quote

import jinja2
import simplejpeg

from wsiseg.geometry import Array
from wsiseg.results.rows import RANGED, is_inconclusive
from wsiseg.results.summary import Figures

NOT_RULED_OUT = "not ruled out"


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def embedded(picture: Array) -> str:
    return (
        "data:image/jpeg;base64," + base64.b64encode(simplejpeg.encode_jpeg(picture, 85)).decode()
    )


def figure(value: float | None, unit: str = "") -> str:
    """Three significant digits or so. A figure that was withheld stays empty."""
    if value is None:
        return ""
    if unit == "%":
        return f"{100 * value:.1f}%"
    is_whole = isinstance(value, int) or not value
    digits = 0 if is_whole else sum(value < limit for limit in (1, 100, 1000))
    return f"{value:,.{digits}f} {unit}".strip()


def chance(value: float) -> str:
    """Rounded down, so that it reaches neither certainty nor a cut that it missed."""
    return f"{min(math.floor(1000 * value), 999) / 10:.1f}%"


def shown(row: Mapping[str, Any] | Figures, column: str, unit: str = "") -> str:
    """A figure of a row, but never a zero that would pass an inconclusive slide as negative."""
    values = dict(row)
    if (
        column in (*RANGED, "tumour_cellularity")
        and values.get(column) == 0
        and is_inconclusive(values)
    ):
        return NOT_RULED_OUT
    return figure(values.get(column), unit)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wsiseg.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "figure": figure,
        "chance": chance,
        "shown": shown,
        "in_url": lambda name: quote(name, safe=""),
    }
    environment.tests["inconclusive"] = lambda row: is_inconclusive(dict(row))
    return environment

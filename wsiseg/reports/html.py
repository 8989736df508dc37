"""Renders the page templates. Every value is escaped, so a slide's name stays text."""

import base64
from functools import cache
from typing import Any
from urllib.parse import quote

import jinja2
import simplejpeg

from wsiseg.geometry import Array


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
    digits = (
        0 if isinstance(value, int) or not value else 3 if value < 1 else 2 if value < 100 else 1
    )
    return f"{value:,.{digits}f} {unit}".strip()


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wsiseg.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "in_url": lambda name: quote(name, safe="")}
    return environment

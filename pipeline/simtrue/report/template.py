"""Filling in a page, with its style and scripts inside it."""

from __future__ import annotations

import importlib.util
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2


def fill(page: str, **values: Any) -> str:
    """From `<page>.html` and `<page>.js`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"number": _number, "span": _span, "percent": _percent}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    inlined = {
        "style": _resource("report.css"),
        "script": _resource("drawing.js") + _resource(f"{page}.js"),
        "plotly": _plotly_script(),
    }
    return environment.get_template(f"{page}.html").render(values | inlined)


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def _plotly_script() -> str:
    """Found without importing the library, which is slow."""
    spec = importlib.util.find_spec("plotly")
    assert spec and spec.origin
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def _number(value: float | None, digits: int = 4) -> str:
    return "–" if value is None else f"{value:.{digits}g}"


def _span(edges: tuple[float, float] | None) -> str:
    return "–" if edges is None else f"{edges[0]:.4g} to {edges[1]:.4g}"


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"

"""Filling in a page, with its style and scripts inside it."""

from __future__ import annotations

import datetime
import importlib.util
import re
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup, escape

from simtrue import wording
from simtrue.errors import listed

_IN_BACKTICKS = re.compile("`([^`]+)`")
_NAMES_SHOWN = 4


def fill(page: str, **values: Any) -> str:
    """From `<page>.html` and `<page>.js`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {name: getattr(wording, name) for name in ("number", "percent", "sizes")}
    environment.filters |= {"coded": _coded, "listed": lambda names: listed(list(names), _NAMES_SHOWN)}
    environment.globals["date"] = datetime.datetime.now().astimezone().strftime("%Y-%m-%d at %H:%M %Z")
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


def _coded(message: str) -> Markup:
    """What stands in backticks becomes code, so that it can be pasted."""
    return Markup(_IN_BACKTICKS.sub(r"<code>\1</code>", str(escape(message))))

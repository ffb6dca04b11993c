"""HTML from the templates in assets/. Jinja escapes every value that goes into them."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2

_SCRIPTS = ("elements.js", "charts.js", "tree.js", "cutting.js", "search.js", "names.js", "cards.js", "report.js")


def _asset(name: str) -> str:
    return files("torchtopics.report").joinpath("assets", name).read_text("utf-8")


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":"), "allow_nan": False}
    return environment


def render_report(contents: dict[str, Any]) -> bytes:
    """The whole page. Its content security policy lets only its own script run, and allows no request."""
    script = "\n".join(map(_asset, _SCRIPTS))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = _templates().get_template("report.html")
    page = template.render(contents, style=_asset("report.css"), script=script, script_hash=digest)
    return page.encode(errors="replace")  # scraped text can hold half of a surrogate pair


def render_table(title: str, unit: str, rows: list[tuple[str, float, list[str]]], more: int) -> str:
    """A notebook's view: `rows` of a topic's name, share and words, and how many `more` there are."""
    return _templates().get_template("notebook.html").render(title=title, unit=unit, rows=rows, more=more)

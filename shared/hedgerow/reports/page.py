"""A page of sections, written as one HTML file that needs no network."""

from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import msgspec
import numpy as np

from hedgerow.atomic import replacing

Chart = dict[str, Any]
"""A Plotly figure: its `data` and `layout`."""


class Grid(NamedTuple):
    """A table on a page. Cells are text, or numbers for the page to format."""

    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


class Section(NamedTuple):
    title: str
    text: str = ""
    chart: Chart | None = None
    table: Grid | None = None
    choices: dict[str, list] | None = None
    """What a reader may pick as the chart's `data`, by name."""


class Menu(NamedTuple):
    """Sets of sections, of which the reader sees one at a time."""

    label: str
    options: Mapping[str, Sequence["Section | Menu"]]


def write_page(
    path: str | Path, title: str, result: str, sections: Sequence[Section | Menu], caution: str = ""
) -> None:
    """Write the page. All text is escaped, so it may hold users' names for things."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True
    )
    environment.filters |= {"cell": format_cell, "json": _json}
    plotly = resources.files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    page = environment.get_template("page.html").render(
        title=title, result=result, caution=caution, sections=sections, plotly=plotly
    )
    with replacing(path) as file:
        file.write(page.encode())


def format_cell(value: object) -> str:
    """A value as a reader would like it.

    >>> [format_cell(value) for value in (12345, 12345.6, 0.0123456, 7.69224e-6, None, "01")]
    ['12,345', '12,346', '0.01235', '7.692e-06', '', '01']
    """
    if isinstance(value, float):
        return (
            "" if np.isnan(value) else format(value, ",.0f" if 1e3 <= abs(value) < 1e9 else ".4g")
        )
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return "" if value is None else str(value)


def _json(chart: Any) -> str:
    text = msgspec.json.encode(chart, enc_hook=lambda array: array.tolist()).decode()
    # Without "<", no text can end the script element that holds it.
    return text.replace("<", "\\u003c")

"""Plotly figures as plain data, in one style. Plotly's own objects would only add time."""

import html
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

import numpy as np

from hedgerow.reports.page import Chart

Series = dict[str, Any]

# Okabe and Ito's palette, which colour-blind readers can tell apart. Dashes and symbols help too.
BLUE, ORANGE, GREEN, RED, SKY, PINK, YELLOW, GREY = PALETTE = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#F0E442", "#8A9099",
)  # fmt: skip
LINE_STYLES = (
    (BLUE, "solid"),
    (ORANGE, "dash"),
    (GREEN, "dot"),
    (PINK, "dashdot"),
    (GREY, "longdash"),
)
LONGEST_LABEL = 44


def chart(series: Iterable[Series], x: str | dict[str, Any], y: str | dict[str, Any]) -> Chart:
    """A figure. Each axis is a title, or the result of `axis`."""
    return {
        "data": labelled(series),
        "layout": {
            # Counts and strikes read best as 20k, and small losses as 2e-6.
            "xaxis": (axis(x) if isinstance(x, str) else x) | {"exponentformat": "B"},
            "yaxis": axis(y) if isinstance(y, str) else y,
            "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#1c2430"},
            "legend": {
                "orientation": "h",
                "x": 0,
                "y": 1,
                "yanchor": "bottom",
                "maxheight": 0.4,
                "traceorder": "normal",
            },
            "showlegend": True,
            "hoverlabel": {"namelength": -1},
            "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        },
    }


def axis(title: str, **options: Any) -> dict[str, Any]:
    style = {
        "automargin": True,
        "ticklabelstandoff": 4,
        "gridcolor": "#e9ecf0",
        "zerolinecolor": "#9aa3ae",
    }
    return {"title": {"text": title, "standoff": 8}, "exponentformat": "e", **style, **options}


def line(name: str, x: np.ndarray, y: np.ndarray, style: int = 0, **options: Any) -> Series:
    colour, dash = LINE_STYLES[style % len(LINE_STYLES)]
    return _series(name, x, y, mode="lines", line={"color": colour, "dash": dash}) | options


def points(name: str, x: np.ndarray, y: np.ndarray, **marker: Any) -> Series:
    return _series(name, x, y, mode="markers", marker={"size": 5, **marker})


def band(name: str, x: np.ndarray, low: np.ndarray, high: np.ndarray) -> Series:
    outline = np.concatenate([x, x[::-1]]), np.concatenate([low, high[::-1]])
    return _series(
        name, *outline, mode="none", fill="toself", fillcolor="#0072B226", hoverinfo="skip"
    )


def layer(name: str, x: np.ndarray, y: np.ndarray, colour: str) -> Series:
    """One layer of a stack of areas."""
    edge = {"color": "white", "width": 0.5}
    return _series(name, x, y, mode="lines", stackgroup="all", fillcolor=colour, line=edge)


def spread(count: int, most: int) -> np.ndarray:
    """At most `most` places among `count`, evenly spread and with both ends.

    >>> spread(9, 3).tolist(), spread(2, 3).tolist()
    ([0, 4, 8], [0, 1])
    """
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def bulk(values: np.ndarray) -> list[float]:
    """A range for an axis, without the far outliers that would flatten the rest.

    >>> bulk(np.array([10.0, 20.0] * 20 + [5000.0]))
    [9.0, 21.0]
    """
    low, high = np.quantile(values, [0.1, 0.9])
    near = values[(values >= low - 2 * (high - low)) & (values <= high + 2 * (high - low))]
    margin = 0.1 * (np.ptp(near) or near.max())
    return [float(near.min() - margin), float(near.max() + margin)]


def dates(times: np.ndarray) -> np.ndarray:
    """As text, since Plotly would show numbers in the reader's zone."""
    return np.datetime_as_string(times, "s")


def shortened(name: str, most: int = LONGEST_LABEL) -> str:
    """As a label, in which Plotly would read tags. A long name keeps both of its ends."""
    if len(name) > most:
        name = f"{name[: most // 2]}…{name[-((most - 1) // 2) :]}"
    return html.escape(name, quote=False)


def labelled(series: Iterable[Series]) -> list[Series]:
    """With names that fit in a legend, and still differ.

    >>> names = [f"{'a' * 30} {middle} {'z' * 30}" for middle in ("north", "south")]
    >>> labelled({"name": name} for name in names)[1]["name"]
    'aaaaaaaaaaaa…aaaaaaa south zzzzzzzzzzzzzzzz…'
    """
    series = list(series)
    names = [html.unescape(each["name"]) for each in series]
    labels: list[str] = []
    for name in names:
        label = shortened(name)
        if twins := [other for other in names if other != name and shortened(other) == label]:
            start = [a == b for a, b in zip_longest(name, twins[0])].index(False) - 8
            label = shortened(f"{name[:12]}…{name[start : start + 30]}…")
        labels.append(f"{label} ({len(labels) + 1})" if label in labels else label)
    return [each | {"name": label} for each, label in zip(series, labels, strict=True)]


def _series(name: str, x: np.ndarray, y: np.ndarray, **options: Any) -> Series:
    return {"name": html.escape(name, quote=False), "x": x, "y": y, **options}

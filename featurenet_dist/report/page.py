"""Turn the findings into one HTML page, with its pictures, points, style and script inside."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from featurenet_dist import __version__
from featurenet_dist.report.classes import Classes

LEGEND_LETTERS = 60
PICTURE_STYLE: Any = {
    "svg.fonttype": "none",  # the browser draws the text, so names in any script have their letters
    "svg.hashsalt": "featurenet",  # the same run gives the same bytes
    "svg.image_inline": True,
    "text.usetex": False,
    "font.family": "sans-serif",
    "font.size": 9.5,
    "axes.edgecolor": "#8b939e",
    **dict.fromkeys(("axes.labelcolor", "text.color", "xtick.color", "ytick.color"), "#3d4551"),
}


def render(**findings: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("featurenet_dist.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["count"] = lambda number, one="", many="": f"{number:,} {one if number == 1 else many}".strip()
    templates.filters["percent"] = "{:.1%}".format
    return templates.get_template("page.html").render(version=__version__, **findings)


def picture(plot: Callable[..., Any], *args: Any, size: tuple[float, float] = (5.4, 3.7), **options: Any) -> str:
    """A plot as the address of an SVG image."""
    with matplotlib.rc_context(PICTURE_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, svg = Figure(figsize=size, layout="constrained"), io.BytesIO()
        plot(*args, ax=figure.subplots(), **options)
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def map_data(
    positions: np.ndarray, names: Sequence[Any] | None, own: Mapping[str, Classes], sheet: Mapping[str, Classes]
) -> dict[str, Any]:
    """What map.js draws. Positions are centred, and the longer side of their box is 1."""
    low, high = positions.min(axis=0), positions.max(axis=0)
    scaled = (positions - (low + high) / 2) / ((high - low).max() or 1)
    return {
        "x": _packed(scaled[:, 0], "<f4"),
        "y": _packed(scaled[:, 1], "<f4"),
        "order": _packed(np.random.default_rng(0).permutation(len(positions)), "<i4"),
        "names": None if names is None else [str(name) for name in names],
        "colourings": [
            *(_colouring(title, classes, from_sheet=False) for title, classes in own.items()),
            *(_colouring(title, classes, from_sheet=True) for title, classes in sheet.items()),
        ],
    }


def _colouring(title: str, classes: Classes, from_sheet: bool) -> dict[str, Any]:
    return {
        "title": title,
        "fromSheet": from_sheet,
        # The rows with no class come last, as their colour does.
        "codes": _packed(np.where(classes.known, classes.codes, len(classes.names)), "<i4"),
        "names": [*classes.names, classes.missing],
        "shortNames": [*classes.short_names(LEGEND_LETTERS), classes.missing],
        "colours": classes.colours,
    }


def _packed(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()

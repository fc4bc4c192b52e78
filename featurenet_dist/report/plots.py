"""The report's plots. Each draws on a matplotlib axis, a new one by default, and returns it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba_array
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from featurenet_dist.report.classes import GREY, PALETTE, Classes
from featurenet_dist.report.communities import find_communities
from featurenet_dist.report.layout import map_rows
from featurenet_dist.report.links import ClassLinks, degrees, link_density

#: Without these, matplotlib would read a label such as `$x$` as a formula.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_NAMED = 20
MOST_BARS = 40
MATRIX_CELLS = 300
INK = LinearSegmentedColormap.from_list("ink", ["#a9c6ea", PALETTE[0], "#0b1f44"]).with_extremes(bad="white")


def plot_map(features: Any, labels: Any = None, ax: Axes | None = None, *, seed: int = 0) -> Axes:
    """The rows on a 2-D map of their `features` (n × d), coloured by label."""
    positions = map_rows(features, seed)
    n = len(positions)
    classes, ax = Classes.of(labels, n), _axis(ax)
    order = _drawing_order(classes)
    colours = to_rgba_array(classes.colours)[classes.codes[order]]
    size = np.clip(15_000 / n, 1, 40)
    x, y = positions[order].T
    ax.scatter(x, y, c=colours, s=size, alpha=0.85, linewidths=0, rasterized=n > 5000)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set(xticks=[], yticks=[])
    _legend(ax, classes)
    return ax


def plot_adjacency(graph: Any, labels: Any = None, ax: Axes | None = None, *, communities: Any = None) -> Axes:
    """The adjacency matrix with rows ordered by class, or without `labels` by community (the paper's Figure 2)."""
    n, ax = graph.shape[0], _axis(ax)
    communities, classes = _communities(graph, communities), Classes.of(labels, n)
    blocks = classes if classes.names else communities
    order = np.lexsort((communities.codes, blocks.codes, ~blocks.known))
    density = link_density(graph, order, MATRIX_CELLS)
    low, high = np.quantile(density[density > 0], [0, 0.99]) if density.any() else (1, 1)
    norm = LogNorm(min(low, high / 2), high)
    ax.imshow(np.ma.masked_equal(density, 0), cmap=INK, norm=norm, extent=(0, n, n, 0), interpolation="none")
    sizes = blocks.sizes
    starts = np.cumsum(sizes) - sizes
    for code in blocks.largest(MOST_BARS):
        corner = (starts[code], starts[code])
        ax.add_patch(Rectangle(corner, sizes[code], sizes[code], fill=False, edgecolor="#e0762a", linewidth=0.6))
    named = _spaced(starts + sizes / 2, sizes, gap=n / 28)
    middles, names = (starts + sizes / 2)[named], _names(blocks, named)
    ax.set_xticks([])  # the columns are in the rows' order, and long names would squeeze the matrix
    ax.set_yticks(middles, names, **AS_TEXT)
    ax.tick_params(length=0, labelsize="small")
    ax.set_xlabel("rows, by class" if classes.names else "rows, by community")
    return ax


def plot_communities(graph: Any, labels: Any = None, ax: Axes | None = None, *, communities: Any = None) -> Axes:
    """The sizes of the largest communities, each split by class (the paper's Figure 4)."""
    communities, classes, ax = _communities(graph, communities), Classes.of(labels, graph.shape[0]), _axis(ax)
    shown, colours = communities.largest(MOST_BARS), classes.colours
    named = classes.largest(MOST_NAMED)
    # Classes too small for the legend share the last colour with unlabelled rows.
    codes = np.where(np.isin(classes.codes, named), classes.codes, -1)
    stacked = np.zeros(len(shown), int)
    for code in [*named, -1]:
        heights = np.bincount(communities.codes[communities.known & (codes == code)], minlength=len(communities.names))
        heights = heights[shown]
        bars = np.flatnonzero(heights)
        colour = colours[code] if classes.names else [communities.colours[bar] for bar in shown[bars]] or None
        ax.bar(bars + 1, heights[bars], bottom=stacked[bars], color=colour)
        stacked += heights
    hidden = len(communities.names) > len(shown)
    ax.set_xlabel(f"the {len(shown)} largest of {len(communities.names):,} communities" if hidden else "community")
    ax.set(ylabel="rows", xlim=(0.3, max(1, len(shown)) + 0.7), ylim=(0, 1.05 * stacked.max(initial=1)))
    ax.set_xticks(range(1, len(shown) + 1, 1 + len(shown) // 13))
    _tidy(ax)
    _legend(ax, classes, rest="other rows")
    return ax


def plot_degrees(graph: Any, ax: Axes | None = None) -> Axes:
    """How many links the rows have. A long tail of hubs gets logarithmic axes."""
    counts, ax = degrees(graph), _axis(ax)
    low, high = int(counts.min()), int(counts.max())
    ax.set(xlabel="links of a row", ylabel="rows")
    _tidy(ax)
    if high > 200 and high > 10 * np.median(counts):
        edges = np.unique(np.geomspace(low + 1, high + 2, MOST_BARS).round()) - 1.5
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.set_yscale("symlog", linthresh=1, linscale=0.3)
    else:
        step = 1 + (high - low) // 60
        edges = np.arange(low - 0.5, high + step, step, dtype=np.float64)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.hist(counts, edges.tolist(), color=PALETTE[0], edgecolor="white", linewidth=0.5)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return ax


def plot_class_links(graph: Any, labels: Any, ax: Axes | None = None) -> Axes:
    """For the largest classes, the share of their links that stay within the class, beside what chance would give."""
    classes, ax = Classes.of(labels, graph.shape[0]), _axis(ax)
    links, shown, colours = ClassLinks.count(graph, classes), classes.largest(MOST_NAMED), classes.colours
    places = np.arange(len(shown))
    ax.barh(places, (links.alike / np.maximum(1, links.ends))[shown], color=[colours[code] for code in shown] or None)
    ax.vlines(links.chance[shown], places - 0.4, places + 0.4, color="black", linewidth=1.5)
    ax.set_yticks(places, _names(classes, shown), **AS_TEXT)
    ax.tick_params(axis="y", length=0, labelsize="small")
    ax.set(xlim=(0, 1), ylim=(max(1, len(shown)) - 0.4, -0.6), xlabel="links within the class (black line: chance)")
    if len(shown) < len(classes.names):
        ax.set_ylabel(f"the {len(shown)} largest of {len(classes.names):,} classes")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _axis(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def _communities(graph: Any, given: Any) -> Classes:
    return Classes.of_communities(find_communities(graph) if given is None else np.asarray(given))


def _drawing_order(classes: Classes) -> np.ndarray:
    """Shuffled, so that no class hides another, with unlabelled rows beneath."""
    order = np.random.default_rng(0).permutation(len(classes.codes))
    return order[np.argsort(classes.known[order], kind="stable")]


def _spaced(middles: np.ndarray, sizes: np.ndarray, gap: float) -> list[int]:
    """The blocks whose names fit on an axis without touching, the largest first served."""
    kept: list[int] = []
    for code in np.argsort(-sizes, kind="stable")[: 10 * MOST_NAMED]:
        if all(abs(middles[code] - middles[other]) >= gap for other in kept):
            kept.append(code)
    return sorted(kept)


def _names(classes: Classes, codes: Any) -> list[str]:
    short = classes.short_names()
    return [short[code] for code in codes]


def _tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))


def _legend(ax: Axes, classes: Classes, rest: str | None = None) -> None:
    """Name the largest classes. `rest` names the grey where the smaller classes are drawn in it too."""
    if not classes.names:
        return
    shown, colours = classes.largest(MOST_NAMED), classes.colours
    entries = [(colours[code], name) for code, name in zip(shown, _names(classes, shown), strict=True)]
    partial = len(shown) < len(classes.names)
    if partial and rest:
        entries.append((GREY, rest))
    elif not classes.known.all():
        entries.append((GREY, classes.missing))
    legend = ax.legend(
        [Patch(color=colour) for colour, _ in entries],
        ["?"] * len(entries),  # matplotlib would drop a name that starts with an underscore
        title=f"{len(shown)} of {len(classes.names):,} classes" if partial else None,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small" if len(entries) < 15 else "x-small",
        title_fontsize="small",
        handlelength=0.8,
        labelspacing=0.3,
    )
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, **AS_TEXT)

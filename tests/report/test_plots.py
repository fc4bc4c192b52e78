import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from featurenet_dist.report import find_communities, plots

AWKWARD = ["<b>", "</script>", "$x$", "_a", r"$\nosuch{$"]


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("plot", ["plot_map", "plot_adjacency", "plot_communities", "plot_class_links"])
def test_labels_stay_text(plot, digits, ax):
    labels = np.array(AWKWARD)[digits.labels % 5]
    assert getattr(plots, plot)(digits.features if plot == "plot_map" else digits.graph, labels, ax) is ax
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert set(AWKWARD) <= {node.text for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")}


def test_map_colours_match_the_legend(ax):
    plots.plot_map([[0, 0], [1, 0], [2, 0], [3, 0]], ["b", None, "a", "b"], ax)
    legend, dots = ax.get_legend(), ax.collections[0]
    name_of = {
        patch.get_facecolor()[:3]: text.get_text()
        for patch, text in zip(legend.get_patches(), legend.get_texts(), strict=True)
    }
    colours = dots.get_facecolors()[np.argsort(dots.get_offsets()[:, 0])]
    assert [name_of[tuple(colour[:3])] for colour in colours] == ["b", "no label", "a", "b"]


@pytest.mark.parametrize("labelled", [True, False])
def test_adjacency_gathers_links_on_the_diagonal(digits, ax, labelled):
    def near_diagonal(matrix):
        return np.mean(np.abs(np.subtract(*matrix.nonzero())) < 35)

    drawn = plots.plot_adjacency(digits.graph, digits.labels if labelled else None, ax).images[0].get_array()
    assert drawn.count() == digits.graph.nnz
    assert near_diagonal(drawn.filled(0)) > 0.9 > 0.5 > near_diagonal(digits.graph)


@pytest.mark.parametrize("classes", [None, 10, 150])
def test_bars_add_up_to_each_community(digits, ax, classes):
    plots.plot_communities(digits.graph, classes and np.arange(300) % classes, ax)
    places, heights = zip(*((round(bar.get_center()[0]) - 1, bar.get_height()) for bar in ax.patches), strict=True)
    np.testing.assert_array_equal(np.bincount(places, heights), np.bincount(find_communities(digits.graph)))


@pytest.mark.parametrize("hub", [False, True])
def test_degrees_count_every_row(digits, ax, hub):
    graph = digits.graph.toarray()
    graph[0, 1:] = graph[1:, 0] = hub
    plots.plot_degrees(graph, ax)
    assert sum(bar.get_height() for bar in ax.patches) == 300
    assert ax.get_xscale() == ("symlog" if hub else "linear")


def test_class_links_are_shares(ring, ax):
    plots.plot_class_links(ring(6), list("aaaabb"), ax)
    assert [bar.get_width() for bar in ax.patches] == [6 / 8, 2 / 4]

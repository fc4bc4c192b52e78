"""The method, from top to bottom. docs/method.md gives the reasons, and `steps` the details."""

from collections.abc import Callable
from dataclasses import replace

from featurenet_dist.data import ALL_ROWS, Data
from featurenet_dist.graph.graph import Graph
from featurenet_dist.graph.links import LinkRule
from featurenet_dist.job import Job
from featurenet_dist.model import Fit, Model
from featurenet_dist.settings import Settings
from featurenet_dist.steps.blend import fit_blend
from featurenet_dist.steps.cohesion import measure_cohesion
from featurenet_dist.steps.correlation import fit_interpolation, link_correlated, standardize, vectors_by_row
from featurenet_dist.steps.extension import place_all_rows
from featurenet_dist.steps.joining import joined_placer, joined_views, unstandardized
from featurenet_dist.steps.landmarks import choose_landmarks, fit_pilot, labelled_quota
from featurenet_dist.steps.multilevel import graph_vectors
from featurenet_dist.steps.neighbors import build_index, find_neighbors, link_neighbors
from featurenet_dist.steps.node2vec import node2vec
from featurenet_dist.steps.nodes import among_rows, distinct_rows
from featurenet_dist.steps.placing import DefaultPlacer, fit_familiarity, place_training_rows
from featurenet_dist.steps.precomputed import (
    fit_averaging,
    graph_as_given,
    own_vectors,
    place_given_rows,
    read_weights,
    undirected_graph,
)
from featurenet_dist.steps.prediction.head import supervise
from featurenet_dist.steps.ranks_and_logs import fit_scaling
from featurenet_dist.steps.rules import Rules, paper_settings
from featurenet_dist.steps.views import fit_view, project

#: The last argument is for a search: the widest of its graphs, so that all its fits share one comparison of the rows.
Recipe = Callable[[Job, Data, Settings, LinkRule | None], Fit]


def fit_default(job: Job, data: Data, settings: Settings, widest: LinkRule | None = None) -> Fit:
    """Link rows by their partly whitened components, and blend the graph's features with those components."""
    rows = data.rows
    nodes = job.step(distinct_rows, rows, settings.metric)
    scaling = job.step(fit_scaling, rows, nodes, settings.scaling, settings.metric)
    rules = Rules(settings, len(nodes), scaling.exactness, scaling.sparsity)
    view = job.step(fit_view, rows, nodes, scaling, unstandardized(rules.view) if data.remove_batch else rules.view)
    rules = replace(rules, explained=view.explained)
    view, for_own_rows = joined_views(job, data, view)
    points = job.step(project, rows, for_own_rows, rules.approximate)
    index = job.step(build_index, points, nodes, rules.approximate)
    neighbors = job.step(find_neighbors, index, points, rules.n_neighbors(widest))
    graph = job.step(link_neighbors, neighbors, nodes, rules.links, by_rank=True, one_sided=rules.one_sided)
    rules = replace(rules, cohesion=job.step(measure_cohesion, points, neighbors, nodes).share)
    chosen = rules.resolved(scaling.name, view.n_components)
    vectors = graph_vectors(job, graph, points, chosen, rules.dimensions(view.n_components), rules.smoothing)
    blend = job.step(fit_blend, vectors, view, points, neighbors, nodes, rules.blend)
    familiarity = job.step(fit_familiarity, points, neighbors, nodes)
    placer = DefaultPlacer(view, index, blend, familiarity)
    features = job.step(place_training_rows, placer, rows, points, neighbors)
    return Fit(Model(chosen, data.columns, placer), features, graph)


def fit_large(job: Job, data: Data, settings: Settings, widest: LinkRule | None = None) -> Fit:
    """The default recipe on a bounded number of landmarks, whose model then places every row."""
    rows = data.rows
    pilot = job.step(fit_pilot, rows)
    landmarks = job.step(choose_landmarks, rows, pilot, ALL_ROWS, labelled_quota(data.target))

    def within_all(graph: Graph) -> Graph:
        return replace(graph, landmarks=landmarks.numbers, n_rows=len(rows))

    inner = replace(job, on_graph=lambda graph, chosen: job.on_graph(within_all(graph), chosen))
    fit = fit_default(inner, landmarks.of(data), settings, widest)
    placed = job.step(place_all_rows, joined_placer(job, data, fit.model.placer), rows, settings.n_components)
    return Fit(fit.model, placed.features, among_rows(job, within_all(fit.graph), placed.nearest))


def fit_auto(job: Job, data: Data, settings: Settings, widest: LinkRule | None = None) -> Fit:
    recipe = fit_large if takes_landmarks(settings, len(data.rows)) else fit_default
    fit = recipe(job, data, settings, widest)
    return fit if data.target is None else supervise(job, data, fit)


def takes_landmarks(settings: Settings, n_rows: int) -> bool:
    is_default = settings.recipe == "auto" and settings.metric != "precomputed"
    return is_default and n_rows > ALL_ROWS and settings.neighbors != "exact"


def fit_paper(job: Job, data: Data, settings: Settings, widest: LinkRule | None = None) -> Fit:
    """Correlate the rows as they are, and take skip-gram's vectors as the features."""
    settings = paper_settings(settings)
    nodes = job.step(distinct_rows, data.rows, settings.metric)
    points = job.step(standardize, data.rows, nodes, settings.metric)
    index, graph = link_correlated(job, data.rows, nodes, points, settings, widest)
    vectors = node2vec(job, graph, settings, settings.n_components)
    placer = job.step(fit_interpolation, vectors, graph).among(index, points, settings.metric)
    features = job.step(vectors_by_row, vectors, nodes, placer.interpolation.mean)
    return Fit(Model(settings, data.columns, placer), features, graph)


def fit_precomputed(job: Job, data: Data, settings: Settings, widest: LinkRule | None = None) -> Fit:
    """Walk a graph that the user brings. Every link is used, so K and τ play no part."""
    settings = paper_settings(settings)
    weights = job.step(read_weights, data.rows)
    graph = job.step(undirected_graph, weights)
    vectors = node2vec(job, graph, settings, settings.n_components)
    placer = job.step(fit_averaging, vectors, graph)
    features = job.step(place_given_rows, placer, weights, averaged=settings.recipe == "auto")
    return Fit(Model(settings, data.columns, placer), features, graph)


def fit_node2vec(job: Job, data: Data, settings: Settings, widest: LinkRule | None = None) -> Fit:
    """Walk the rows' links exactly as they are, directions and self-links too, and keep each node's own vector."""
    graph = job.step(graph_as_given, data.rows)
    vectors = node2vec(job, graph, settings, settings.n_components)
    placer = job.step(fit_averaging, vectors, graph)
    return Fit(Model(settings, data.columns, placer), job.step(own_vectors, vectors), graph)


def recipe_for(settings: Settings) -> Recipe:
    if settings.recipe == "node2vec":
        return fit_node2vec
    if settings.metric == "precomputed":
        return fit_precomputed
    return fit_paper if settings.recipe == "paper" else fit_auto


class _GraphReached(Exception):
    """Carries the graph and the resolved settings out of a recipe."""


def stop_at_graph(
    recipe: Recipe, job: Job, data: Data, settings: Settings, widest: LinkRule | None = None
) -> tuple[Graph, Settings]:
    """Follow a recipe only as far as its graph, and return that with the resolved settings."""

    def stop(graph: Graph, chosen: Settings) -> None:
        raise _GraphReached(graph, chosen)

    try:
        recipe(replace(job, on_graph=stop), data, settings, widest)
    except _GraphReached as reached:
        return reached.args
    raise TypeError("The recipe walked no graph.")

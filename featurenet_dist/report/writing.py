"""Gather a run's findings and write them as a report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.atomic import replacing
from featurenet_dist.batches.confounding import CONFOUNDED, association
from featurenet_dist.budget import require_memory
from featurenet_dist.communities.columns import Markers, marking_columns
from featurenet_dist.communities.partition import communities_in
from featurenet_dist.errors import InputError
from featurenet_dist.io.outputs import REPORT, check_destination
from featurenet_dist.progress import log
from featurenet_dist.report import plots
from featurenet_dist.report.classes import Classes
from featurenet_dist.report.communities import community_rows
from featurenet_dist.report.conclusion import conclude
from featurenet_dist.report.layout import MAX_LANDMARKS, checked_features, map_rows
from featurenet_dist.report.links import ClassLinks, degrees
from featurenet_dist.report.page import map_data, picture, render
from featurenet_dist.report.prediction_plots import plot_predictions
from featurenet_dist.report.scores import Scores, score_batch, score_labels
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import as_rows
from featurenet_dist.settings import Settings

SQUARE = (5.4, 5.3)
#: Memory beside the copies of the features and of the graph.
BYTES_PER_ROW, FIXED_BYTES = 600, 120 * 10**6


def write_report(
    path: str | Path,
    *,
    features: Any,
    graph: Any,
    settings: Settings | Mapping[str, Any],
    names: Sequence[Any] | None = None,
    labels: Any = None,
    target: Any = None,
    groups: Any = None,
    batch: Any = None,
    batch_removed: bool = False,
    sheet: Any = None,
    X: Any = None,
    column_names: Sequence[Any] | None = None,
    supervised: bool = False,
    trials: Any = None,
    title: str | None = None,
    chosen: Mapping[str, Any] | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write one HTML file that works offline.

    Parameters
    ----------
    path : str or Path
    features : array-like of shape (n_samples, n_components)
    graph : sparse matrix of shape (n_samples, n_samples)
        The symmetric graph of the same fit.
    settings : Settings or mapping
        Such as `get_params()`. It also gives the seed, the cores and the memory. A refit uses it, so leave out whatever
        was chosen from the labels.
    names, labels, target, groups, batch : array-like of shape (n_samples,), optional
        None or NaN is a missing label.
    batch_removed : bool, default=False
        Whether the batches were joined, so that their differences are not taken for structure.
    sheet : DataFrame or mapping, optional
        More columns to colour by.
    X : array-like or sparse matrix of shape (n_samples, n_features), optional
        The data, for PCA's score, refitting, the test for communities and their marking columns.
    column_names : sequence of str, optional
        A DataFrame brings its own.
    supervised : bool, default=False
        Must be True if the features were fitted with labels.
    trials : DataFrame, optional
        A search's `trials.csv`.
    title : str, optional
    chosen : mapping, optional
        The settings with the recipe's choices filled in, which are only displayed.
    force : bool, default=False
        Also replace a file that is not a report.

    Returns
    -------
    dict
        The conclusion and the main figures.
    """
    check_destination(path, kind=REPORT, force=force)
    features, graph = checked_features(features), sp.csr_array(graph)
    settings = settings if isinstance(settings, Settings) else Settings.from_mapping(settings)
    n, seed = len(features), settings.random_state
    _check_lengths(n, graph, names=names, X=None if X is None else as_rows(X))
    require_memory(n * (BYTES_PER_ROW + 24 * features.shape[1]) + 16 * graph.nnz + FIXED_BYTES, "The report")
    classes, batches = Classes.of(labels, n), Classes.of(batch, n, "batch values")
    grouping = Classes.of(groups, n, "groups")
    table = None if X is None or settings.metric == "precomputed" else as_rows(X)
    column_names = getattr(X, "columns", None) if column_names is None else column_names

    with replacing(path) as temporary:  # first, so that a missing folder is found before the work
        log.info("Drawing the map and finding communities")
        positions = map_rows(features, seed, settings.n_jobs)
        joined = batches.codes if batch_removed and batches.names else None
        communities = communities_in(features, table, joined, seed=seed, threads=usable_cores(settings.n_jobs))
        found = Classes.of_communities(communities.labels)
        markers = None if table is None else marking_columns(table, communities.labels, seed=seed)
        links, degree = ClassLinks.count(graph, classes), degrees(graph)
        scores, batch_scores = None, None
        if classes.names or target is not None:
            scores = score_labels(
                features, labels, groups, X, settings, supervised, names=names, batch=batch, target=target
            )
            if supervised and batch_removed and scores.by_method:
                scores.notes.append("The refits did not join the batches. `featurenet fit --remove-batch` scores that.")
        if batches.names:
            batch_scores = score_batch(features, batch, classes, groups, settings, names=names)
        confounded = association(classes.codes, batches.codes) >= CONFOUNDED
        conclusion = conclude(scores, batch_scores, confounded, communities, tested=table is not None)
        summary = {
            "conclusion": conclusion.text,
            "rows": n,
            "dimensions": features.shape[1],
            "links": int(graph.nnz) // 2,
            "unlinked_rows": int((degree == 0).sum()),
            "degrees": {"least": int(degree.min()), "median": float(np.median(degree)), "most": int(degree.max())},
            "communities": len(found.names),
            "stability": communities.stability.round(3).tolist(),
            "within_class_share": links.share,
            "scores": scores.as_dict() if scores else {},
            "batch_scores": batch_scores.as_dict() if batch_scores else {},
            "notes": [note for part in (scores, batch_scores) if part for note in part.notes],
        }
        colourings = {"label": classes, "community": found, "batch": batches, "group": grouping}
        colourings = {name: each for name, each in colourings.items() if each.names}
        points = map_data(positions, names, colourings, _sheet_colourings(sheet, n))
        points |= {"stability": summary["stability"], "markers": _marker_lines(markers, column_names)}
        page = render(
            title=title,
            summary=summary,
            settings=chosen or settings.algorithm(),
            columns=None if X is None else as_rows(X).shape[1],
            supervised=supervised,
            has_target=target is not None,
            classes=classes,
            conclusion=conclusion,
            communities=community_rows(communities, classes, batches, markers, column_names),
            has_table=table is not None,
            chance=float(links.chance @ links.chance),
            scores=scores,
            batch_scores=batch_scores,
            landmarks=MAX_LANDMARKS,
            pictures=_pictures(graph, classes, communities.labels, trials) | _score_pictures(scores),
            map=points,
        )
        temporary.write_text(page, encoding="utf-8")
    return summary


def _check_lengths(n: int, graph: Any, **others: Any) -> None:
    if graph.shape != (n, n):
        raise InputError(f"There are {n} rows of features, but the graph has shape {graph.shape}. Use one fit's pair.")
    for name, value in others.items():
        if value is not None and len(value) != n:
            raise InputError(f"There are {n} rows of features, but {len(value)} in {name}. Give the same rows.")


def _sheet_colourings(sheet: Any, n: int) -> dict[str, Classes]:
    columns = () if sheet is None else sheet.items()
    found = {str(heading): Classes.of_sheet_column(values, n, heading) for heading, values in columns}
    return {heading: classes for heading, classes in found.items() if classes is not None}


def _marker_lines(markers: Markers | None, column_names: Any) -> list[list[Any]] | None:
    """The lines of their CSV file, with the header."""
    if markers is None or not len(markers.column):
        return None
    table = markers.table(column_names)
    return [list(table), *map(list, zip(*(np.asarray(values).tolist() for values in table.values()), strict=True))]


def _score_pictures(scores: Scores | None) -> dict[str, str]:
    if scores is None or "FeatureNet" not in scores.by_method:
        return {}
    return {"predictions": picture(plot_predictions, scores.by_method["FeatureNet"].predictions, size=(5.4, 4.6))}


def _pictures(graph: Any, classes: Classes, communities: np.ndarray, trials: Any) -> dict[str, str]:
    pictures = {
        "by_community": picture(plots.plot_adjacency, graph, communities=communities, size=SQUARE),
        "communities": picture(plots.plot_communities, graph, classes, communities=communities),
        "degrees": picture(plots.plot_degrees, graph),
    }
    if classes.names:
        pictures["by_class"] = picture(plots.plot_adjacency, graph, classes, communities=communities, size=SQUARE)
        pictures["class_links"] = picture(plots.plot_class_links, graph, classes)
    if trials is None:
        return pictures
    from featurenet_dist.search.heat_map import figure_of, plot_heat_map

    if len(trials := trials.dropna(subset=["k", "tau", figure_of(trials)])):
        pictures["search"] = picture(plot_heat_map, trials, size=(5.4, 4.2))
    return pictures

"""Gather a run's findings and write them as a report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.atomic import replacing
from featurenet_dist.budget import require_memory
from featurenet_dist.errors import InputError
from featurenet_dist.io.outputs import REPORT, check_destination
from featurenet_dist.progress import log
from featurenet_dist.report import plots
from featurenet_dist.report.classes import Classes
from featurenet_dist.report.communities import find_communities
from featurenet_dist.report.layout import MAX_LANDMARKS, checked_features, map_rows
from featurenet_dist.report.links import ClassLinks, degrees
from featurenet_dist.report.page import map_data, picture, render
from featurenet_dist.report.scores import score_batch, score_labels
from featurenet_dist.rows import as_rows
from featurenet_dist.settings import Settings

SQUARE = (5.4, 5.3)
#: Memory beside the copies of the features and of the graph.
BYTES_PER_ROW, PLOTTING_BYTES = 250, 60 * 10**6


def write_report(
    path: str | Path,
    *,
    features: Any,
    graph: Any,
    settings: Settings | Mapping[str, Any],
    names: Sequence[Any] | None = None,
    labels: Any = None,
    groups: Any = None,
    batch: Any = None,
    X: Any = None,
    supervised: bool = False,
    trials: Any = None,
    title: str | None = None,
    chosen: Mapping[str, Any] | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write one HTML file that works offline, and return its main figures. docs/report.md describes the arguments."""
    check_destination(path, kind=REPORT, force=force)
    features, graph = checked_features(features), sp.csr_array(graph)
    settings = settings if isinstance(settings, Settings) else Settings.from_mapping(settings)
    n = len(features)
    _check_lengths(n, graph, names=names, X=None if X is None else as_rows(X))
    require_memory(n * (BYTES_PER_ROW + 24 * features.shape[1]) + 16 * graph.nnz + PLOTTING_BYTES, "The report")
    classes, batches = Classes.of(labels, n), Classes.of(batch, n, "batch values")
    grouping = Classes.of(groups, n, "groups")

    with replacing(path) as temporary:  # first, so that a missing folder is found before the work
        log.info("Drawing the map and finding communities")
        positions = map_rows(features, settings.random_state, settings.n_jobs)
        communities = find_communities(graph, settings.random_state)
        found, links, degree = Classes.of_communities(communities), ClassLinks.count(graph, classes), degrees(graph)
        scores = score_labels(features, labels, groups, X, settings, supervised) if classes.names else None
        batch_scores = score_batch(features, batch, classes, groups, settings) if batches.names else None
        summary = {
            "rows": n,
            "dimensions": features.shape[1],
            "links": int(graph.nnz) // 2,
            "unlinked_rows": int((degree == 0).sum()),
            "degrees": {"least": int(degree.min()), "median": float(np.median(degree)), "most": int(degree.max())},
            "communities": len(found.names),
            "within_class_share": links.share,
            "scores": scores.as_dict() if scores else {},
            "batch_scores": batch_scores.as_dict() if batch_scores else {},
            "notes": [note for part in (scores, batch_scores) if part for note in part.notes],
        }
        colourings = {"label": classes, "community": found, "batch": batches, "group": grouping}
        colourings = {name: each for name, each in colourings.items() if each.names or each is found}
        page = render(
            title=title,
            summary=summary,
            settings=chosen or settings.algorithm(),
            columns=None if X is None else as_rows(X).shape[1],
            supervised=supervised,
            grouped=groups is not None,
            classes=classes,
            community_sizes=found.sizes.tolist(),
            chance=float(links.chance @ links.chance),
            scores=scores,
            batch_scores=batch_scores,
            landmarks=MAX_LANDMARKS,
            pictures=_pictures(graph, classes, communities, trials),
            map=map_data(positions, names, colourings),
        )
        temporary.write_text(page, encoding="utf-8")
    return summary


def _check_lengths(n: int, graph: Any, **others: Any) -> None:
    if graph.shape != (n, n):
        raise InputError(f"There are {n} rows of features, but the graph has shape {graph.shape}. Use one fit's pair.")
    for name, value in others.items():
        if value is not None and len(value) != n:
            raise InputError(f"There are {n} rows of features, but {len(value)} in {name}. Give the same rows.")


def _pictures(graph: Any, classes: Classes, communities: np.ndarray, trials: Any) -> dict[str, str]:
    pictures = {
        "by_community": picture(plots.plot_adjacency, graph, communities=communities, size=SQUARE),
        "communities": picture(plots.plot_communities, graph, classes, communities=communities),
        "degrees": picture(plots.plot_degrees, graph),
    }
    if classes.names:
        pictures["by_class"] = picture(plots.plot_adjacency, graph, classes, communities=communities, size=SQUARE)
        pictures["class_links"] = picture(plots.plot_class_links, graph, classes)
    if trials is not None and len(trials := trials.dropna(subset=["k", "tau", "f1_micro"])):
        from featurenet_dist.search.heat_map import plot_heat_map

        pictures["search"] = picture(plot_heat_map, trials, size=(5.4, 4.2))
    return pictures

"""What a search found, and the files that keep it."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from featurenet_dist.atomic import replacing
from featurenet_dist.errors import InputError
from featurenet_dist.search.heat_map import plot_heat_map
from featurenet_dist.search.nested import ALL_LABELS, Judge, Outcome
from featurenet_dist.search.planner import Planner
from featurenet_dist.search.request import Request
from featurenet_dist.search.space import Params, Space
from featurenet_dist.settings import Settings

if TYPE_CHECKING:
    from pandas import DataFrame

Entry = tuple[Params, Outcome]


@dataclass(frozen=True)
class SearchResult:
    """What a search found. The number to publish is `estimate`.

    Attributes
    ----------
    scoring : str
        What was maximised: "f1_micro", "balanced_accuracy", "auc" or "r2". The next five are in its terms.
    estimate : float or None
        The score on rows that had no say in the choice. None if a scheduler or search algorithm ruled that out.
    selection : float
        The winner's own score, which the choice inflates.
    untuned : float or None
        The defaults' score on the same folds, as `evaluate` gives it. None if their graph does not fit in memory.
    nested, untuned_nested : float or None
        The nested estimates of the search, and of the defaults with only C chosen.
    kept_defaults : bool
        Whether no rival was ahead of the defaults by more than noise.
    tuning_helped : bool or None
        Whether a rival won, and `nested` exceeds `untuned_nested`.
    estimate_f1_micro, selection_f1_micro, untuned_f1_micro, nested_f1_micro : float or None
        The same scores as accuracy, whatever was maximised. None for a continuous target.
    best_params : dict
        The winner's searched settings, and C.
    best_settings : Settings
    trials : DataFrame
        A row for each setting that was tried, at each C.
    notes : list of str
        What the caller's choices ruled out.

    docs/tuning.md explains the other fields.
    """

    scoring: str
    estimate: float | None
    selection: float
    untuned: float | None
    nested: float | None
    untuned_nested: float | None
    kept_defaults: bool
    tuning_helped: bool | None
    estimate_f1_micro: float | None
    estimate_method: str | None
    test_rows_in_graph: bool
    nested_f1_micro: float | None
    nested_f1_micro_std: float | None
    selection_f1_micro: float | None
    selection_f1_macro: float | None
    untuned_f1_micro: float | None
    majority_rate: float | None
    best_params: dict[str, Any]
    n_embeddings: int
    n_resumed: int
    n_failed: int
    complete: bool
    notes: list[str]
    best_settings: Settings
    trials: "DataFrame"
    test: dict[str, Any] | None = None
    unseen_batches: dict[str, Any] | None = None

    def as_dict(self) -> dict[str, Any]:
        """For JSON. The scores also stand under their criterion's name, as `estimate_auc` does."""
        plain = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "trials"}
        named = {f"{kind}_{self.scoring}": plain[kind] for kind in ("estimate", "selection", "untuned", "nested")}
        return plain | named | {"best_settings": self.best_settings.algorithm()}


def summarise(
    planner: Planner, judge: Judge, space: Space, request: Request, untuned: Entry | None, n_resumed: int
) -> SearchResult:
    import pandas as pd

    complete, results = planner.finished(), planner.results()
    scored = [(params, outcome) for params, outcome in results if not outcome.error]
    if results and not scored:
        raise InputError(f"Every trial failed. The first said: {results[0][1].error}")
    defaults = untuned if untuned and not request.is_grid and space.allows(untuned[0]) else None
    winners = [choose(planner.results(view), defaults, view) for view in judge.views]
    params, winner = winners[ALL_LABELS]
    blind = [outcome for _, outcome in winners[1:]]
    nested = _pooled([outcome.outer for outcome in blind], judge)
    accuracies = [outcome.outer_accuracy for outcome in blind]
    accuracy = _pooled(accuracies, judge)
    untuned_nested = _pooled([untuned[1].outer] * len(blind), judge) if untuned else None
    kept, helped = winners[ALL_LABELS] is defaults, None
    if nested is not None and untuned_nested is not None:
        helped = not kept and nested > untuned_nested + 1e-12

    listed = [defaults, *results] if defaults and all(tried != defaults[0] for tried, _ in results) else results
    rows = [tried | score | {"error": outcome.error} for tried, outcome in listed for score in outcome.scores or [{}]]
    design = judge.design
    return SearchResult(
        scoring=judge.criterion,
        estimate=nested,
        selection=winner.best[judge.criterion],
        untuned=untuned[1].best[judge.criterion] if untuned else None,
        nested=nested,
        untuned_nested=untuned_nested,
        kept_defaults=kept,
        tuning_helped=helped,
        estimate_f1_micro=accuracy,
        estimate_method=None if nested is None else "nested cross-validation",
        test_rows_in_graph=True,
        nested_f1_micro=accuracy,
        nested_f1_micro_std=None if accuracy is None else float(np.std(np.diagonal(accuracies))),
        selection_f1_micro=winner.best.get("f1_micro"),
        selection_f1_macro=winner.best.get("f1_macro"),
        untuned_f1_micro=untuned[1].best.get("f1_micro") if untuned else None,
        majority_rate=None
        if design.classes is None
        else float(np.bincount(design.truth[design.known]).max() / design.known.sum()),
        best_params=params | {"C": winner.best["C"]},
        n_embeddings=len({id(outcome) for _, outcome in scored}),  # identical graphs share an outcome
        n_resumed=n_resumed,
        n_failed=len(results) - len(scored),
        complete=complete,
        notes=request.notes,
        best_settings=space.settings if kept else space.settings.replace(**params),
        trials=pd.DataFrame(rows, columns=[*space.axes, "C", *judge.figures, "error"]),
    )


def choose(entries: list[Entry], defaults: Entry | None, view: int) -> Entry:
    """The best score wins. Where the `defaults` compete, a rival must be ahead of them by more than noise."""
    rivals = [entry for entry in entries if not entry[1].error]
    if not rivals:
        raise InputError("The time ran out before any trial had finished. Repeat the command with a longer --time.")
    if defaults is None:
        return max(rivals, key=lambda entry: round(entry[1].values[view], 12))
    ahead = [entry for entry in rivals if entry[1].values[view] > defaults[1].values[view] + 1e-12]
    sure = [entry for entry in ahead if entry[1].assured_leads[view] > 0]
    return max(sure, key=lambda entry: entry[1].assured_leads[view], default=defaults)


def _pooled(by_view: list[list[float]], judge: Judge) -> float | None:
    """Each blind view's score on its own part, over all the rows."""
    if not by_view or not by_view[0]:
        return None
    return min(1.0, float(np.average(np.diagonal(by_view), weights=judge.part_sizes)))


def write_results(folder: Path, result: SearchResult) -> None:
    from matplotlib.figure import Figure

    with replacing(folder / "trials.csv") as path:
        result.trials.to_csv(path, index=False, float_format="%.10g")
    with replacing(folder / "best.toml") as path:
        path.write_text(_config(result), encoding="utf-8")
    with replacing(folder / "heat_map.png") as path:
        figure = Figure(figsize=(6.4, 4.8), layout="constrained")
        plot_heat_map(result.trials, figure.subplots())
        figure.savefig(path, dpi=150)
    with replacing(folder / "result.json") as path:
        path.write_text(json.dumps(result.as_dict(), indent=2))


def _config(result: SearchResult) -> str:
    settings = result.best_settings.algorithm()
    estimate = "none" if result.estimate is None else f"{result.estimate:.4f} ({result.estimate_method})"
    lines = [
        "# The winner of a search. Reproduce it with: featurenet embed DATA --config best.toml -o features.csv",
        f"# estimate_{result.scoring} = {estimate}",
        f"# selection_{result.scoring} = {result.selection:.4f}, with C = {result.best_params['C']:g}",
        *(f"{name} = {json.dumps(value)}" for name, value in settings.items() if value is not None),
    ]
    return "\n".join(lines) + "\n"

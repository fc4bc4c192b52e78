"""What a search found, and the files that keep it."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from featurenet_dist.atomic import replacing
from featurenet_dist.errors import InputError
from featurenet_dist.search.heat_map import plot_heat_map
from featurenet_dist.search.planner import Planner
from featurenet_dist.search.space import Space
from featurenet_dist.settings import Settings

if TYPE_CHECKING:
    from pandas import DataFrame

METRICS = ("f1_micro", "f1_macro", "f1_micro_std", "f1_macro_std")


@dataclass(frozen=True)
class SearchResult:
    """docs/tuning.md explains each field. The number to publish is `estimate_f1_micro`."""

    estimate_f1_micro: float
    estimate_method: str
    test_rows_in_graph: bool
    nested_f1_micro: float
    nested_f1_micro_std: float
    selection_f1_micro: float
    selection_f1_macro: float
    best_params: dict[str, Any]
    n_embeddings: int
    n_resumed: int
    n_failed: int
    complete: bool
    test: dict[str, Any] | None
    best_settings: Settings
    trials: "DataFrame"

    def as_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "trials"} | {
            "best_settings": self.best_settings.algorithm()
        }


def summarise(planner: Planner, space: Space, parts: np.ndarray, n_resumed: int) -> SearchResult:
    import pandas as pd

    complete = planner.finished()
    results = planner.results()
    scored = [(params, outcome) for params, outcome in results if not outcome.error]
    if results and not scored:
        raise InputError(f"Every trial failed. The first said: {results[0][1].error}")
    sizes = np.bincount(parts[parts >= 0])
    hits = np.array([_blind_winner_hits(planner, part) for part in range(len(sizes))])
    params, winner = max(scored, key=lambda result: round(result[1].best["f1_micro"], 12))
    rows = [
        params | score | {"error": outcome.error} for params, outcome in results for score in outcome.scores or [{}]
    ]
    nested = float(hits.sum() / sizes.sum())
    return SearchResult(
        estimate_f1_micro=nested,
        estimate_method="nested cross-validation",
        test_rows_in_graph=True,
        nested_f1_micro=nested,
        nested_f1_micro_std=float(np.std(hits / sizes)),
        selection_f1_micro=winner.best["f1_micro"],
        selection_f1_macro=winner.best["f1_macro"],
        best_params=params | {"C": winner.best["C"]},
        n_embeddings=len({id(outcome) for _, outcome in scored}),  # identical graphs share an outcome
        n_resumed=n_resumed,
        n_failed=len(results) - len(scored),
        complete=complete,
        test=None,
        best_settings=space.settings.replace(**params),
        trials=pd.DataFrame(rows, columns=[*space.axes, "C", *METRICS, "error"]),
    )


def _blind_winner_hits(planner: Planner, part: int) -> int:
    outcomes = [outcome for _, outcome in planner.results(part) if not outcome.error]
    if not outcomes:
        raise InputError("The time ran out before any trial had finished. Repeat the command with a longer --time.")
    return max(outcomes, key=lambda outcome: outcome.seen_by(part)).outer_hits[part]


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
    lines = [
        "# The winner of a search. Reproduce it with: featurenet embed DATA --config best.toml -o features.csv",
        f"# estimate_f1_micro = {result.estimate_f1_micro:.4f} ({result.estimate_method})",
        f"# selection_f1_micro = {result.selection_f1_micro:.4f}, with C = {result.best_params['C']:g}",
        *(f"{name} = {json.dumps(value)}" for name, value in settings.items() if value is not None),
    ]
    return "\n".join(lines) + "\n"

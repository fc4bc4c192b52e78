"""`tune`: from data and labels to the best settings and a score that the choice has not inflated."""

import math
import pickle
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from featurenet_dist.errors import InputError
from featurenet_dist.evaluation.folds import encode, make_folds
from featurenet_dist.evaluation.score import check_length, encode_cohorts, evaluate_held_out
from featurenet_dist.progress import log
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import as_rows
from featurenet_dist.search.journal import Journal, identify, open_journal
from featurenet_dist.search.nested import make_parts
from featurenet_dist.search.objective import Objective
from featurenet_dist.search.planner import Planner
from featurenet_dist.search.results import SearchResult, summarise, write_results
from featurenet_dist.search.room import Room
from featurenet_dist.search.space import MAX_GRID_EMBEDDINGS, Space
from featurenet_dist.search.tensorboard import TENSORBOARD

DEFAULT_TRIALS = 20
#: A grid is cut into at least this many trials for each worker, so that they all finish together.
TRIALS_PER_WORKER = 4


def tune(
    X: Any,
    labels: Any,
    run: str | Path,
    *,
    groups: Any = None,
    grid: bool | str = False,
    trials: int | None = None,
    time: float | None = None,
    test: tuple[Any, Any] | None = None,
    n_folds: int = 10,
    dashboard: bool = True,
    **settings: Any,
) -> SearchResult:
    """Search settings on Ray Tune, keeping progress and results in the folder `run`. The same call resumes.

    Parameters
    ----------
    X : matrix of shape (n_samples, n_features)
    labels, groups : arrays of shape (n_samples,)
        A row whose label is None or NaN is in the graph but not scored. A group's rows stay in one fold.
    grid : bool or "paper"
        Try every combination. "paper" also sets `recipe="paper"`, whose default lists are the paper's.
    trials : int
        Without `grid`, how many graphs Optuna proposes.
    time : float
        Start no more work after this many seconds of trials.
    test : (matrix, labels)
        A held-out cohort, which is scored once, with the winner.
    **settings
        Any of `FeatureNet`'s, and `C`. A list is searched and a single value is fixed.
    """
    space = Space.of(_with_recipe(settings, grid))
    n_trials = _checked_budget(space, bool(grid), trials, time)
    X, classes = as_rows(X), encode(labels)
    check_length(X, len(classes))
    if test is not None:
        _check_cohort(X, labels, *test)
    folds = make_folds(labels, groups, n_folds, space.settings.random_state)
    parts = make_parts(folds)
    room = Room.of(space.settings, dashboard)
    with open_journal(run, identify(X, classes, folds, space)) as journal:
        if journal.n_resumed:
            log.info("Resuming: %d embeddings are already scored.", journal.n_resumed)
        objective = Objective(X, classes, folds, space, room.largest_objective)
        planner = Planner(space, objective, journal, n_trials)
        if not planner.finished():
            _run(planner, journal, objective, space, room, time, dashboard)
        result = summarise(planner, space, parts, journal.n_resumed)
        if test is not None:
            result = _with_test(result, X, labels, *test)
        write_results(journal.folder, result)
    return result


def _with_recipe(settings: dict[str, Any], grid: bool | str) -> dict[str, Any]:
    if grid not in (True, False, "paper"):
        raise InputError(f"grid must be True, False or 'paper', not {grid!r}.")
    if grid == "paper" and settings.get("recipe", "paper") != "paper":
        raise InputError("The paper's grid uses the paper's recipe. Leave out one of --grid paper and --recipe.")
    return settings | {"recipe": "paper"} if grid == "paper" else settings


def _checked_budget(space: Space, grid: bool, trials: int | None, time: float | None) -> int | None:
    if time is not None and not 0 < time < math.inf:
        raise InputError(f"time must be a positive number of seconds, not {time}.")
    if trials is not None and (grid or trials < 1):
        raise InputError("trials must be at least 1, and cannot be given with a grid, which tries everything.")
    if grid and space.n_embeddings > MAX_GRID_EMBEDDINGS:
        raise InputError(
            f"The grid has {space.n_embeddings} embeddings and the limit is {MAX_GRID_EMBEDDINGS}. "
            "Shorten its lists, or give the file as --config for a budgeted search."
        )
    return None if grid else trials or DEFAULT_TRIALS


def _check_cohort(X: Any, labels: Any, test_X: Any, test_labels: Any) -> None:
    """Find mistakes before the search, not after it."""
    rows = as_rows(test_X)
    check_length(rows, len(encode_cohorts(labels, test_labels)[1]))
    if rows.shape[1] != X.shape[1]:
        raise InputError(f"The training rows have {X.shape[1]} columns but the test rows have {rows.shape[1]}.")


def _run(
    planner: Planner,
    journal: Journal,
    objective: Objective,
    space: Space,
    room: Room,
    time: float | None,
    dashboard: bool,
) -> None:
    from featurenet_dist.engines.ray_cluster import ray_session

    packed = pickle.dumps(objective)
    with ray_session(space.settings, dashboard=dashboard) as session:
        from featurenet_dist.search.runner import run_trials

        if session.dashboard_url:
            log.info("Ray dashboard: %s/#/actors  %s", session.dashboard_url, session.login_hint)
        log.info("TensorBoard: tensorboard --logdir %s", shlex.quote(str(journal.folder / TENSORBOARD)))
        cpus = max(1, min(session.cpus, space.settings.n_jobs) if space.settings.n_jobs > 0 else session.cpus)
        workers = room.workers(cpus, len(packed))
        batch_size = math.ceil(space.n_embeddings / (TRIALS_PER_WORKER * workers))
        run_trials(planner, journal, packed, workers, cpus // workers, batch_size, time)


def _with_test(result: SearchResult, X: Any, labels: Any, test_X: Any, test_labels: Any) -> SearchResult:
    from featurenet_dist import pipeline
    from featurenet_dist.data import describe_unfamiliar

    settings = result.best_settings.replace(engine="threads", dask=None, ray=None)
    fitted = pipeline.fit(X, settings)
    placed, unfamiliar = fitted.model.transform(test_X, usable_cores(settings.n_jobs))
    if unfamiliar.any():
        log.warning("%s", describe_unfamiliar(unfamiliar, None))
    score = evaluate_held_out(fitted.features, labels, placed, test_labels, C=result.best_params["C"])
    return replace(
        result,
        estimate_f1_micro=score.f1_micro,
        estimate_method="held-out test rows",
        test_rows_in_graph=False,
        test=score.as_dict(),
    )

"""`tune`: from data and labels to the best settings and a score that the choice has not inflated."""

import math
import pickle
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from time import time as now
from typing import Any

from featurenet_dist import pipeline
from featurenet_dist.data import describe_unfamiliar
from featurenet_dist.errors import BudgetError, InputError
from featurenet_dist.evaluation.compare import same_columns
from featurenet_dist.evaluation.design import Cohort, Design, as_samples
from featurenet_dist.evaluation.multilabel import has_label_sets
from featurenet_dist.evaluation.validation import score_cohort, score_features
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.io.networks import as_network, is_network
from featurenet_dist.progress import log
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import as_rows
from featurenet_dist.search.criteria import criterion_name
from featurenet_dist.search.given_graphs import GraphProblem
from featurenet_dist.search.journal import Journal, identify, open_journal
from featurenet_dist.search.nested import Judge
from featurenet_dist.search.objective import Objective
from featurenet_dist.search.planner import Planner
from featurenet_dist.search.request import Request
from featurenet_dist.search.results import Entry, SearchResult, summarise, write_results
from featurenet_dist.search.room import Room
from featurenet_dist.search.space import Space
from featurenet_dist.search.tensorboard import TENSORBOARD
from featurenet_dist.settings import GRAPH_DEFAULTS, Settings


def tune(
    X: Any,
    labels: Any,
    run: str | Path,
    *,
    groups: Any = None,
    batch: Any = None,
    scoring: str | None = None,
    grid: bool | str = False,
    trials: int | None = None,
    time: float | None = None,
    test: tuple[Any, Any] | None = None,
    n_folds: int = 10,
    dashboard: bool = True,
    callbacks: Sequence[Any] | None = None,
    scheduler: Any = None,
    search_alg: Any = None,
    **settings: Any,
) -> SearchResult:
    """Search settings as a Ray Tune experiment in the folder `run`. The same call resumes.

    It uses the Ray that this process is connected to, if there is one, and leaves it running.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (n_samples, n_features)
        Or a graph as `Node2Vec` takes it, whose p and q are searched. A matrix or edge table needs `recipe="node2vec"`.
        Its `labels` may be sets, as for `evaluate`, or None, to score hidden links.
    labels : array of shape (n_samples,)
        Classes, or with `scoring="r2"` a continuous target. A row with None or NaN is in the graph but not scored.
    run : str or Path
    groups, batch, n_folds
        As for `evaluate`.
    scoring : {"f1_micro", "balanced_accuracy", "auc", "r2"}, default="f1_micro"
        What to maximise.
    grid : bool or "paper", default=False
        Try every combination, and take the best score. "paper" also sets the paper's recipe, lists and plain folds.
    trials : int, default=20
        Without `grid`, how many graphs are proposed.
    time : float
        Start no more work after this many seconds of trials.
    test : (matrix, array)
        A held-out cohort, which is scored once, with the winner.
    dashboard : bool, default=True
        Show the trials on Ray's dashboard.
    callbacks : sequence of ray.tune.Callback
        Such as a logger.
    scheduler : ray.tune.schedulers.TrialScheduler
    search_alg : ray.tune.search.Searcher
        Each chooses trials by every label, so the only estimate is then that of `test`.
    **settings
        Any of `FeatureNet`'s, and `C`. A list or one of Tune's sample spaces is searched, and a single value is fixed.

    Returns
    -------
    SearchResult
    """
    request = Request(bool(grid), trials, time, dashboard, callbacks or (), scheduler, search_alg)
    if is_network(X) or settings.get("recipe") == "node2vec":
        X = as_network(X, settings.pop("directed", None), settings.pop("weight", "auto")).adjacency
        settings = GRAPH_DEFAULTS | {"metric": "precomputed"} | settings
        if test is not None:
            raise InputError("A graph has no place for a cohort's nodes. Leave out test.")
        if labels is None or has_label_sets(labels):
            space = Space.of(with_recipe(settings, grid), free_draws=search_alg is not None)
            problem = GraphProblem.of(
                Dataset(X, groups=None if groups is False else groups), labels, space, n_folds, scoring
            )
            return search_graph(problem, run, space, request)
    role = "target" if scoring == "r2" else "labels"
    data = as_samples(X, groups=groups, batch=batch, **{role: labels})
    cohort = None if test is None else as_samples(same_columns(test[0], X), **{role: test[1]})
    space = Space.of(with_recipe(settings, grid), free_draws=search_alg is not None)
    plain = groups is False or (grid == "paper" and groups is None)
    design = Design.of(data, plain, space.C, n_folds, space.settings.random_state)
    return search(data, design, cohort, run, space, request, scoring)


def search_graph(problem: GraphProblem, run: str | Path, space: Space, request: Request) -> SearchResult:
    return search(problem.data, problem.design, None, run, space, request, problem.scoring, problem.make_judge)


def search(
    data: Dataset,
    design: Design,
    test: Dataset | None,
    run: str | Path,
    space: Space,
    request: Request,
    scoring: str | None,
    make_judge: Callable[..., Judge] = Judge,
) -> SearchResult:
    """`tune`, for data as a reader gives it. Mistakes are found before anything is written."""
    request.check(space)
    judge = make_judge(
        design, criterion_name(scoring, design.classes is None), request.allows_nesting, not request.is_grid
    )
    cohort = Cohort.of(test, data, design) if test else None
    X, room = as_rows(data.X), Room.of(space.settings, request.dashboard)
    design.warn_of_confined_classes()
    for note in request.notes:
        log.warning("%s", note)
    with open_journal(run, identify(X, judge, space)) as journal:
        if journal.n_resumed:
            log.info("Resuming: %d embeddings are already scored.", journal.n_resumed)
        space, untuned = _start_untuned(X, space, judge)
        objective = Objective(X, judge, space, room)
        planner = Planner(objective, journal, request.plan(space))
        if request.search_alg is not None or not planner.finished():
            _run(planner, journal, objective, space, room, request)
        result = summarise(planner, judge, space, request, untuned, journal.n_resumed)
        if cohort or design.batch is not None:
            result = _with_other_rows(result, X, design, test, cohort)
        write_results(journal.folder, result)
    return result


def with_recipe(settings: dict[str, Any], grid: bool | str) -> dict[str, Any]:
    if grid not in (True, False, "paper"):
        raise InputError(f"grid must be True, False or 'paper', not {grid!r}.")
    if grid == "paper" and settings.get("recipe", "paper") != "paper":
        raise InputError("The paper's grid uses the paper's recipe. Leave out one of --grid paper and --recipe.")
    return settings | {"recipe": "paper"} if grid == "paper" else settings


def _fit_here(X: Any, settings: Settings) -> Any:
    return pipeline.fit(X, settings.replace(engine="threads", dask=None, ray=None))


def _start_untuned(X: Any, space: Space, judge: Judge) -> tuple[Space, Entry | None]:
    """Score the fixed settings with every searched one left to the recipe, and centre a budgeted search on them."""
    try:
        fitted = _fit_here(X, space.settings)
    except BudgetError as error:
        log.warning("There is no untuned score to compare with. %s", error)
        return space, None
    if judge.cautious:
        space = space.widened(fitted.model.settings)
    params = {name: getattr(fitted.model.settings, name) for name in space.axes}
    return space, (params, judge.score_untuned(fitted.features, space.settings.n_jobs))


def _run(planner: Planner, journal: Journal, objective: Objective, space: Space, room: Room, request: Request) -> None:
    from featurenet_dist.engines.ray_cluster import ray_session

    packed = pickle.dumps(objective)
    with ray_session(space.settings, dashboard=request.dashboard) as session:
        from featurenet_dist.search.runner import run_trials
        from featurenet_dist.search.trial import Brief

        session.release_actors()  # those of an earlier fit hold the cores
        shown = request.dashboard and session.dashboard_url is not None
        if shown:
            log.info("Ray dashboard: %s  %s", session.job_page(), session.login_hint)
        log.info("TensorBoard: tensorboard --logdir %s", shlex.quote(str(journal.folder / TENSORBOARD)))
        cpus = max(1, min(session.cpus, space.settings.n_jobs) if space.settings.n_jobs > 0 else session.cpus)
        workers = room.workers(cpus, len(packed))
        threads = cpus // workers if session.local else 1  # another cluster's cores may lie on several nodes
        brief = Brief(packed, space, threads, now() + (request.seconds or math.inf), request.is_scheduled)
        run_trials(planner, journal, objective.judge, brief, request, workers, shown)


def _with_other_rows(
    result: SearchResult, X: Any, design: Design, test: Dataset | None, cohort: Cohort | None
) -> SearchResult:
    """The winner's scores on unseen batches and on a cohort."""
    fitted, threads = _fit_here(X, result.best_settings), usable_cores(result.best_settings.n_jobs)
    design = replace(design, C=(result.best_params["C"],))
    if design.batch is not None and (by_batch := score_features(fitted.features, design, threads).unseen_batches):
        result = replace(result, unseen_batches=by_batch.as_dict())
    if test is None or cohort is None:
        return result
    placed, unfamiliar = fitted.model.transform(test.X, threads)
    if unfamiliar.any():
        log.warning("%s", describe_unfamiliar(unfamiliar, test.row_names))
    figures = score_cohort(fitted.features, design, placed, cohort).as_dict()
    return replace(
        result,
        estimate=figures[result.scoring],
        estimate_f1_micro=figures.get("f1_micro"),
        estimate_method="held-out test rows",
        test_rows_in_graph=design.plain and cohort.n_related > 0,
        test=figures,
    )

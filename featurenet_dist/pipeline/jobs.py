"""One job from start to finish: open its engine and its run, check the data, plan, and run the stages."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from featurenet_dist.engines import open_engine, wants_cluster, with_node_addresses
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.errors import InputError
from featurenet_dist.graph.census import survey
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.pipeline.intake import Intake, take_in
from featurenet_dist.pipeline.model import AnyRun, Model
from featurenet_dist.pipeline.planning import Plan, plan
from featurenet_dist.pipeline.stages import Stages, finished
from featurenet_dist.progress import log
from featurenet_dist.recipe.labels import class_codes
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import as_rows
from featurenet_dist.settings import Settings
from featurenet_dist.stage import Stage
from featurenet_dist.store.memory import MemoryRun
from featurenet_dist.store.staged import StagedRows
from featurenet_dist.tasks import Engine

Source = dict[str, Any] | None
AUTO_ONLY = ("scaling", "n_linear", "whiten", "graph_weight", "smoothing")


def fit(data: Any, settings: Settings, run: Any = None, supervised: bool = False) -> Model:
    """Fit a matrix or a `Dataset`. Without a `run` to keep it in, the model is held in memory."""
    with fitting(data, settings, run, supervised) as model:
        return model if run else model.in_memory()


@contextmanager
def fitting(
    data: Any, settings: Settings, run: Any = None, supervised: bool = False, source: Source = None
) -> Iterator[Model]:
    """Like `fit`, but a model that went to a temporary folder stays there, and lasts only as long as the block."""
    data = data if isinstance(data, Dataset) else Dataset(data)
    classes = class_codes(data.labels, settings) if supervised else None
    with ExitStack() as folders:
        with _linked(data, settings, run, folders, supervised, source) as (stages, intake):
            stages.train(None if classes is None else (intake, classes))
        yield Model(stages.run)


def build_graph(data: Dataset, settings: Settings, run: Any, source: Source = None) -> AnyRun:
    with ExitStack() as folders, _linked(data, settings, run, folders, False, source) as (stages, _):
        return stages.run


def walk(run: Any, changes: Mapping[str, Any]) -> AnyRun:
    """Store the walks of a run's graph. `changes` override the run's own settings."""
    with _taken_up(run, changes, ("graph",)) as stages:
        stages.walk()
        return stages.run


def train(run: Any, changes: Mapping[str, Any]) -> Model:
    with _taken_up(run, changes, ("graph", "walk")) as stages:
        stages.train()
        return Model(stages.run)


def estimate(data: Dataset, settings: Settings, stored: bool, supervised: bool = False) -> Plan:
    """What a job would need, without starting it."""
    intake = _take_in(data, settings, ThreadEngine(usable_cores(settings.n_jobs)))
    return plan(intake.rows, intake.nodes, settings, stored or wants_cluster(settings), supervised, always_sample=True)


def data_digest(X: Any) -> str:
    """Equal for equal values, whatever their type, layout or file."""
    rows = as_rows(X)
    return survey(rows, ThreadEngine(usable_cores())).digest(rows.shape[1])


def same_data(run: AnyRun, X: Any) -> bool:
    """Whether `X` holds the very values that the run was made from."""
    return data_digest(X) == finished(run, "data")["digest"]


@contextmanager
def _linked(
    data: Dataset, settings: Settings, location: Any, folders: ExitStack, supervised: bool, source: Source
) -> Iterator[tuple[Stages, Intake]]:
    if data.supervised and location:
        raise InputError("These are supervised features, and a run would lose that mark. Embed the original data.")
    unused = [name for name in AUTO_ONLY if getattr(settings, name) != getattr(Settings, name)]
    if unused and settings.recipe == "paper":
        log.warning("The paper's recipe does not use %s.", " or ".join(unused))
    with ExitStack() as stack:
        if with_node_addresses(settings).dask:
            if location is None:
                raise InputError("A job on a cluster needs --run, in a folder or bucket that every node sees.")
            engine, run = stack.enter_context(open_engine(settings)), _open(location, stack)
            rows = _within_reach(as_rows(data.X), run, engine, stack)
            intake = take_in(rows, settings, engine, data.row_names, data.column_names)
            if settings.memory:
                plan(intake.rows, intake.nodes, settings.replace(n_jobs=1), True, supervised)
        else:
            # Checked and planned first, so that a job which cannot run starts nothing and makes no folder.
            intake = _take_in(data, settings, ThreadEngine(usable_cores(settings.n_jobs)))
            planned = plan(intake.rows, intake.nodes, settings, bool(location) or wants_cluster(settings), supervised)
            if planned.spills and not location:
                location = Path(folders.enter_context(tempfile.TemporaryDirectory(prefix="featurenet-"))) / "run.zarr"
            run = _open(location, stack) if location else MemoryRun()
            engine = stack.enter_context(open_engine(settings.replace(n_jobs=planned.workers)))
            intake = Intake(**vars(intake) | {"rows": _within_reach(intake.rows, run, engine, stack)})
        stages = Stages(run, settings, intake.digest, engine, supervised)
        stages.link(data, intake, source)
        yield stages, intake


@contextmanager
def _taken_up(location: Any, changes: Mapping[str, Any], earlier: tuple[str, ...]) -> Iterator[Stages]:
    from featurenet_dist.store.run import read_run

    finished(read_run(location), "graph")  # before anything is created
    with ExitStack() as stack:
        run = _open(location, stack)
        given = [record["given"] for stage in earlier if (record := run.record(stage))][-1]
        settings = Settings(**given | dict(changes))
        engine = stack.enter_context(open_engine(settings))
        engine.check_visible(str(run.location))
        stages = Stages(run, settings, finished(run, "data")["digest"], engine)
        stages.take_up()
        yield stages


def _take_in(data: Dataset, settings: Settings, engine: Engine) -> Intake:
    return take_in(as_rows(data.X), settings, engine, data.row_names, data.column_names)


def _open(location: Any, stack: ExitStack) -> AnyRun:
    from featurenet_dist.store.run import open_run

    return stack.enter_context(open_run(location))


def _within_reach(rows: Any, run: AnyRun, engine: Engine, stack: ExitStack) -> Any:
    """Rows that the engine's workers can read for themselves."""
    if engine.in_process:
        return rows
    engine.check_visible(str(run.location))
    if rows.portable:
        if rows.location:
            engine.check_visible(rows.location)
        return rows
    stage = Stage(run.work, f"input-{uuid4().hex}")
    stack.callback(run.work.drop, stage.folder)
    return StagedRows(rows, stage)

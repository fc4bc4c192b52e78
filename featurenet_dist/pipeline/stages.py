"""One stage at a time. Each follows the whole recipe: the steps before it are found in the run, and it stops early."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import scipy.sparse as sp

from featurenet_dist.data import CheckedRows, Data, DataNeededError
from featurenet_dist.engines import open_engine
from featurenet_dist.errors import InputError, StoreError
from featurenet_dist.graph.graph import Graph
from featurenet_dist.job import Job
from featurenet_dist.pipeline.jobs import Session, Source, open_session
from featurenet_dist.pipeline.places import open_for_writing
from featurenet_dist.pipeline.results import Finished, Fitted, Provenance, finished
from featurenet_dist.recipe_options import complete_recipe
from featurenet_dist.recipes import stop_at_graph, takes_landmarks
from featurenet_dist.settings import Settings
from featurenet_dist.staged import StagedRows, keep_rows
from featurenet_dist.steps.multilevel import trains_by_regions
from featurenet_dist.steps.node2vec import Walks, store_walks
from featurenet_dist.steps.nodes import among_rows
from featurenet_dist.values import fingerprint, load_value

if TYPE_CHECKING:
    from featurenet_dist.store.run import Record


@contextmanager
def linking(data: Any, settings: Settings, run: Any = None, source: Source = None) -> Iterator[Graph]:
    """The graph among the rows, in parts that last as long as the block."""
    with open_session(data, settings, run, source=source) as session:
        rows = session.data.rows
        if session.run is not None and takes_landmarks(settings, len(rows)):  # `train` will place every row
            rows.outline = replace(rows.outline, copy=session.job.step(keep_rows, rows))
        graph, chosen = stop_at_graph(session.recipe, session.job, session.data, settings)
        session.keep_graph(graph, chosen)
        yield among_rows(session.job, graph)


def build_graph(data: Any, settings: Settings, run: Any = None) -> sp.csr_array:
    with linking(data, settings, run) as graph:
        return graph.gather()


def walk(location: Any, changes: Mapping[str, Any]) -> "Record":
    """Store the walks of a run's graph, and return their record. `changes` override the run's own settings."""
    with _resumed(location, changes, "graph") as session:
        assert session.run is not None
        graph, chosen = stop_at_graph(session.recipe, session.job, session.data, session.provenance.given)
        walks = Walks.of(chosen, graph.shape[0])
        record = session.provenance.record(chosen) | {"work": "", "n_walks": len(walks)}
        if not trains_by_regions(graph, chosen):  # which walks each region as it trains it
            record["work"] = session.job.step(store_walks, graph, walks).key
        session.run.update({"walk": record})
        return record


@contextmanager
def training(location: Any, changes: Mapping[str, Any]) -> Iterator[Finished | Fitted]:
    """Finish a run that has a graph. A model that needs its data and would not change is returned as it is."""
    from featurenet_dist.store.run import read_run

    run = read_run(location)
    model = run.record("train")
    needs_data = model and (model.get("joins_batches") or model.get("adjusted"))
    if model and (run.is_saved_model or model["supervised"] or needs_data):
        given = Settings(**model["given"])
        if given.replace(**changes).algorithm() == given.algorithm():
            yield Fitted.load(location)
            return
    if needs_data:
        raise InputError(
            f"{location} joins batches or is aligned to another model, and training it again needs the data. "
            "Repeat its `featurenet embed` command with the new settings."
        )
    with _resumed(location, changes, "walk") as session:
        assert session.run is not None
        if any((session.run.record(stage) or {}).get("supervised") for stage in ("graph", "train")):
            raise InputError(
                f"{location} is supervised, and training it again needs the data and its labels. "
                f"Run: featurenet embed DATA --labels COLUMN --supervised --run {location}"
            )
        yield session.fit()


@contextmanager
def _resumed(location: Any, changes: Mapping[str, Any], latest: str) -> Iterator[Session]:
    """A session without the data, with the settings of the stage `latest`, or else of the graph."""
    from featurenet_dist.store.run import read_run

    run = read_run(location)  # before anything is created
    if run.is_saved_model:
        raise StoreError(
            f"{run.location} is a saved model, which keeps none of the work that walks and training start from. "
            f"To change its settings, run: featurenet embed DATA --run {run.location}"
        )
    finished(run, "graph")
    with ExitStack() as stack:
        run = open_for_writing(location, stack)
        record = finished(run, "graph")
        given = (run.record(latest) or record)["given"]
        settings = Settings(**given | dict(changes))
        if settings.impute != given["impute"]:
            raise _needs_data(run.location)
        engine = stack.enter_context(open_engine(settings))
        engine.check_visible(run.location)
        provenance = replace(Provenance.of_run(run, record), given=settings)
        outline = load_value(run.work, f"{record['work']}/value")
        rows = CheckedRows(outline, outline.copy and StagedRows(outline.copy))
        data = Data(rows, provenance.digest, row_names=provenance.rows["names"], notes=provenance.notes)
        session = Session(Job(engine, run.work), data, provenance, complete_recipe(settings), run)
        try:
            if fingerprint(stop_at_graph(session.recipe, session.job, data, settings)[0]) != record["graph"]:
                raise _needs_data(run.location)
            yield session
        except DataNeededError:
            raise _needs_data(run.location) from None


def _needs_data(location: str) -> InputError:
    return InputError(
        f"These settings need another graph than {location} has, or work that it does not hold. "
        f"Run: featurenet graph DATA --run {location}"
    )

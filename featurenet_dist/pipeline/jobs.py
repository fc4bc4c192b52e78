"""One job from start to finish: check the data, plan, open the engine and the run, follow the recipe, and publish."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from featurenet_dist.data import CheckedRows, Data, SomeRows, audit, check_data
from featurenet_dist.engines import open_engine, wants_cluster, with_node_addresses
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.errors import InputError, StoreError
from featurenet_dist.graph.census import UNLINKED
from featurenet_dist.graph.graph import Graph
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.job import Job
from featurenet_dist.pipeline.places import (
    local_rows,
    open_for_writing,
    reachable_rows,
    temporary_workspace,
    with_borrowed_cluster,
    workspace_on_workers,
)
from featurenet_dist.pipeline.planning import Plan, plan
from featurenet_dist.pipeline.results import Finished, Fitted, Provenance, finished, publish
from featurenet_dist.progress import log
from featurenet_dist.recipe_options import complete_recipe
from featurenet_dist.recipes import Recipe
from featurenet_dist.related import related_rows
from featurenet_dist.resources import usable_cores
from featurenet_dist.rows import Rows, as_rows
from featurenet_dist.settings import Settings
from featurenet_dist.steps.nodes import among_rows
from featurenet_dist.supervision import Target
from featurenet_dist.tasks import Engine, Workspace
from featurenet_dist.values import fingerprint, save_value

if TYPE_CHECKING:
    from featurenet_dist.store.run import Run

Source = dict[str, Any] | None
AUTO_ONLY = ("scaling", "n_linear", "whiten", "graph_weight", "smoothing")


@dataclass
class Session:
    """A job that is under way, with its data and the run, if any, that keeps its work."""

    job: Job
    data: Data
    provenance: Provenance
    recipe: Recipe
    run: "Run | None" = None

    def fit(self) -> Finished:
        self.job.on_graph = self.keep_graph
        fit = self.recipe(self.job, self.data, self.provenance.given, None)
        self.provenance = replace(self.provenance, notes=[*self.provenance.notes, *fit.model.placer.notes])
        result = Finished(fit.model, fit.features, among_rows(self.job, fit.graph), self.provenance, self.job.engine)
        if self.run is not None:
            publish(self.run, result, self.job.engine, {})
            records = filter(None, map(self.run.record, ("graph", "walk")))
            copy = self.data.rows.outline.copy
            kept = [record["work"] for record in records] + ([copy.key] if copy else [])
            self.run.work.clear(keep=[*self.job.used, *kept])
        return result

    def keep_graph(self, graph: Graph, chosen: Settings) -> None:
        """From here on, `featurenet walk` and `train` can take the run up without the data."""
        self.provenance = replace(self.provenance, notes=_notes(self.data, graph))
        shown, run = among_rows(self.job, graph), self.run
        log.info("The graph has %s nodes and %s stored links.", f"{graph.shape[0]:,}", f"{shown.nnz:,}")
        if run is None:
            return
        outline = f"outline-{fingerprint(self.data.rows.outline)}"
        save_value(run.work, f"{outline}/value", self.data.rows.outline)
        record = self.provenance.record(chosen) | {"work": outline, "graph": fingerprint(graph)}
        record |= {"n_nodes": graph.shape[0], "n_links": shown.nnz, "supervised": self.data.target is not None}
        same_graph = (run.record("graph") or {}).get("graph") == record["graph"]
        records = {"graph": record, "walk": run.record("walk") if same_graph else None}
        # The graph of a finished model stays until another model takes its place.
        run.update(records, graph=None if run.record("train") else shown, engine=self.job.engine)


def fit(
    data: Any, settings: Settings, run: Any = None, supervised: bool = False, recipe: Recipe | None = None
) -> Fitted:
    """Fit a matrix or a `Dataset`, and gather the result. A `run` keeps the work, so that it can be resumed."""
    with fitting(data, settings, run, supervised, recipe=recipe) as result:
        return result.gather(usable_cores(settings.n_jobs))


@contextmanager
def fitting(
    data: Any,
    settings: Settings,
    run: Any = None,
    supervised: bool = False,
    source: Source = None,
    recipe: Recipe | None = None,
) -> Iterator[Finished]:
    """Like `fit`, but the results for each row stay in their parts, which last as long as the block."""
    with open_session(data, settings, run, supervised, source, recipe) as session:
        yield session.fit()


def estimate(
    dataset: Dataset, settings: Settings, stored: bool, supervised: bool = False, recipe: Recipe | None = None
) -> Plan:
    """What a job would need, without starting it."""
    data = _checked(dataset, as_rows(dataset.X), settings, supervised, ThreadEngine(usable_cores(settings.n_jobs)))
    return plan(recipe or complete_recipe(settings), data, settings, stored or wants_cluster(settings))


def data_digest(X: Any) -> str:
    """Equal for equal values, whatever their type, layout or file."""
    return audit(as_rows(X), ThreadEngine(usable_cores())).digest


def same_data(run: "Run", X: Any) -> bool:
    """Whether `X` holds the very values that the run was made from."""
    return data_digest(X) == finished(run, "data")["digest"]


@contextmanager
def open_session(
    dataset: Any,
    settings: Settings,
    location: Any = None,
    supervised: bool = False,
    source: Source = None,
    recipe: Recipe | None = None,
) -> Iterator[Session]:
    dataset = dataset if isinstance(dataset, Dataset) else Dataset(dataset)
    recipe, given = recipe or complete_recipe(settings), Settings(**settings.algorithm())
    _check_request(dataset, settings, location)
    with ExitStack() as stack:
        settings, cores = with_borrowed_cluster(settings, stack), usable_cores(settings.n_jobs)
        run: Run | None = None
        workspace: Workspace | None = None
        if with_node_addresses(settings).dask:
            workspace = None if location else workspace_on_workers(settings, stack)
            engine = stack.enter_context(open_engine(settings))
            if workspace is None:
                run = open_for_writing(location, stack)
                workspace = run.work
            rows = reachable_rows(dataset.X, settings, workspace, engine, stack)
            data = _checked(dataset, rows, settings, supervised, engine)
            if settings.memory:
                plan(recipe, data, settings.replace(n_jobs=1), stored=True)
        else:
            # Checked and planned first, so that a job which cannot run starts nothing and makes no folder.
            data = _checked(dataset, local_rows(dataset.X, cores, stack), settings, supervised, ThreadEngine(cores))
            planned = plan(recipe, data, settings, stored=bool(location) or wants_cluster(settings))
            run = open_for_writing(location, stack) if location else None
            engine = stack.enter_context(open_engine(settings.replace(n_jobs=planned.workers)))
            if planned.spills:
                workspace = run.work if run else temporary_workspace(stack)
                rows = reachable_rows(data.rows.rows, settings, workspace, engine, stack)
                data = replace(data, rows=CheckedRows(data.rows.outline, rows, data.rows.surveyed))
        annotations = {"names": dataset.row_names, "labels": dataset.labels}
        annotations |= {"groups": dataset.groups, "batch": dataset.batch}
        if run is not None:
            annotations = _claim(run, data, annotations, engine)
        provenance = Provenance(given, data.digest, annotations, data.notes, source)
        yield Session(Job(engine, workspace), data, provenance, recipe, run)


def _check_request(dataset: Dataset, settings: Settings, location: Any) -> None:
    if dataset.supervised and location:
        raise InputError("These are supervised features, and a run would lose that mark. Embed the original data.")
    unused = [name for name in AUTO_ONLY if getattr(settings, name) != getattr(Settings, name)]
    if unused and settings.recipe == "paper":
        log.warning("The paper's recipe does not use %s.", " or ".join(unused))


def _checked(dataset: Dataset, rows: Rows, settings: Settings, supervised: bool, engine: Engine) -> Data:
    target = _target(dataset, rows, settings) if supervised else None
    data = check_data(rows, settings.impute, engine, dataset.row_names, dataset.column_names)
    notes = data.notes if target is None else [*data.notes, *target.doubts()]
    return replace(data, target=target, groups=dataset.groups, batch=dataset.batch, notes=notes)


def _target(dataset: Dataset, rows: Rows, settings: Settings) -> Target:
    """The labels, or without them the continuous target."""
    if settings.recipe != "auto" or settings.metric == "precomputed":
        raise InputError("Supervised features build on recipe='auto' and on the rows themselves. Use that recipe.")
    if dataset.labels is None and dataset.target is None:
        raise InputError("Supervised features need labels. Name them with --labels, or a measured value with --target.")
    n_given = len(dataset.target if dataset.labels is None else dataset.labels)  # type: ignore[arg-type]
    if n_given != len(rows):
        raise InputError(f"There are {len(rows)} rows but {n_given} labels. Give one for each row.")
    groups = related_rows(rows, dataset.row_names, dataset.groups)
    if dataset.labels is None:
        return Target.of_values(dataset.target, groups)
    return Target.of_labels(dataset.labels, groups)


def _claim(run: "Run", data: Data, annotations: dict[str, Any], engine: Engine) -> dict[str, Any]:
    """Tie the run to this data, and return the rows' annotations, with the run's own where none are given."""
    known = run.record("data")
    if known and known["digest"] != data.digest:
        raise StoreError(f"{run.location} was made from other data. Name a new run, or delete that one.")
    if known:
        with suppress(StoreError):  # damaged ones are written again
            stored = run.read_rows(lazy=True)
            annotations = {name: stored[name] if given is None else given for name, given in annotations.items()}
    if not run.record("train"):
        run.update({"data": {"digest": data.digest}}, n_rows=len(data.rows), rows=annotations, engine=engine)
    return annotations


def _notes(data: Data, graph: Graph) -> list[str]:
    if graph.nodes is None or graph.landmarks is not None or UNLINKED not in graph.nodes.of_row:
        return data.notes
    unlinked = SomeRows().add(graph.nodes.of_row == UNLINKED)
    return list(
        dict.fromkeys([*data.notes, unlinked.describe("constant or empty, and left without links", data.row_names)])
    )

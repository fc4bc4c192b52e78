"""What a job has made, and how a run keeps it."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.errors import StoreError
from featurenet_dist.graph.graph import Graph
from featurenet_dist.long_columns import LazyNames
from featurenet_dist.model import Model
from featurenet_dist.row_stream import StoredRows
from featurenet_dist.settings import Settings
from featurenet_dist.tasks import Engine
from featurenet_dist.values import Partitioned, fingerprint, in_memory, load_value, parts_of, save_value, with_parts

if TYPE_CHECKING:
    from featurenet_dist.store.run import Record, Run

#: A stored model reads parts that are larger than this one at a time, for each task.
MAX_PARTS_HELD = 100 * 10**6


@dataclass(frozen=True)
class Provenance:
    """What a fit was made from."""

    #: Before the recipe filled in its choices.
    given: Settings
    digest: str
    #: The rows' `names`, `labels`, `groups` and `batch`, each None if the data had none.
    rows: dict[str, Any]
    #: What the user should know of the rows.
    notes: list[str] = field(default_factory=list)
    #: The `path` of the data file and the `options` to read it with.
    source: dict[str, Any] | None = None

    def record(self, chosen: Settings) -> "Record":
        settings = {"settings": chosen.algorithm(), "given": self.given.algorithm()}
        return settings | {"source": self.source, "notes": self.notes}

    @classmethod
    def of_run(cls, run: "Run", record: "Record") -> "Provenance":
        digest = finished(run, "data")["digest"]
        return cls(Settings(**record["given"]), digest, run.read_rows(lazy=True), record["notes"], record["source"])

    def loaded(self) -> "Provenance":
        """With names that depend on no file."""
        names = self.rows["names"]
        return replace(self, rows=self.rows | {"names": list(names)}) if isinstance(names, LazyNames) else self


@dataclass(frozen=True)
class Fitted:
    """A whole fit in memory, which depends on no run."""

    model: Model
    features: np.ndarray
    #: Among the rows. Each later copy of a row is linked only to the first.
    graph: sp.csr_array
    provenance: Provenance

    def stream(self) -> StoredRows:
        """The features, for an output."""
        return StoredRows(self.features)

    @classmethod
    def load(cls, location: Any) -> "Fitted":
        from featurenet_dist.store.run import read_run

        run = read_run(location)
        model, provenance = in_memory(stored_model(run)), Provenance.of_run(run, finished(run, "train"))
        return cls(model, run.read_features(), run.read_graph(), provenance.loaded())

    def save(self, location: Any, force: bool = False) -> None:
        """Replaces an earlier saved model or, with `force` or if its data was the same, a run."""
        from featurenet_dist.store.run import is_run, read_run, replacing_run

        if not force and is_run(location):
            old = read_run(location)
            made_from = old.record("data")
            if not old.is_saved_model and made_from and made_from["digest"] != self.provenance.digest:
                raise StoreError(
                    f"{old.location} is a run of other data, and was left as it is. "
                    "Name a new location, or give force=True to replace it."
                )
        with replacing_run(location) as run:
            publish(run, self, None, {"graph": None, "walk": None})
            run.work.clear()


@dataclass(frozen=True)
class Finished:
    """A whole fit whose results for each row still lie in parts."""

    model: Model
    features: Partitioned
    graph: Graph
    provenance: Provenance
    #: The job's, whose workers can read the parts.
    engine: Engine

    def gather(self, threads: int = 1) -> Fitted:
        graph = self.graph.gather(threads)
        return Fitted(in_memory(self.model), self.features.gather(), graph, self.provenance.loaded())

    def stream(self) -> StoredRows:
        """The features, for an output."""
        return StoredRows(self.features, self.engine)


def publish(run: "Run", fit: Fitted | Finished, engine: Engine | None, records: dict[str, "Record | None"]) -> None:
    """Make `fit` the run's model. The old model is whole until the new one is."""
    provenance, folder = fit.provenance, store_model(run, fit.model)
    record = provenance.record(fit.model.settings) | {"model": folder, "supervised": fit.model.supervised}
    record |= {"joins_batches": fit.model.placer.joins_batches, "adjusted": bool(fit.model.adjustments)}
    run.update(
        records | {"data": {"digest": provenance.digest}, "train": record},
        n_rows=len(fit.features),
        rows=provenance.rows,
        graph=fit.graph,
        features=fit.features,
        engine=engine,
    )
    run.model.clear(keep=[folder, *(parts.folder.split("/")[0] for parts in parts_of(fit.model))])


def store_model(run: "Run", model: Model) -> str:
    """Write a model beside any other, and return the name of its folder."""
    folder = f"model-{fingerprint(model)}"
    save_value(run.model, folder, with_parts(model, lambda parts: parts.copied_to(run.model)))
    return folder


def stored_model(run: "Run") -> Model:
    """A finished run's model. Its largest parts stay in the run, and are read as rows are placed."""
    record = run.record("train")
    if record is None:
        raise StoreError(f"{run.location} is not finished. Finish it with: featurenet train {run.location}")
    if run.format_version == 1:
        from featurenet_dist.pipeline.migration import migrated_model

        return in_memory(migrated_model(run), MAX_PARTS_HELD)
    return in_memory(load_value(run.model, record["model"]), MAX_PARTS_HELD)


def finished(run: "Run", stage: str) -> "Record":
    record = run.record(stage)
    if record is None:
        raise StoreError(
            f"{run.location} has no {stage} yet. Make it with: featurenet {stage} DATA --run {run.location}"
        )
    return record

"""Format version 1, read into today's values. Reading changes nothing; a job that writes upgrades the run first."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import scipy.sparse as sp

from featurenet_dist.data import CheckedRows, Columns, Data, DataNeededError, Outline
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.errors import StoreError
from featurenet_dist.graph.cells import Cells
from featurenet_dist.graph.census import Nodes
from featurenet_dist.graph.graph import Graph, graph_part
from featurenet_dist.graph.index import Index
from featurenet_dist.job import Job, Step, Work
from featurenet_dist.model import Model, Placer
from featurenet_dist.pipeline.results import finished, store_model
from featurenet_dist.recipes import recipe_for, stop_at_graph
from featurenet_dist.settings import Settings
from featurenet_dist.steps.blend import Blend
from featurenet_dist.steps.correlation import Interpolation, StandardizedRows
from featurenet_dist.steps.head import LinearHead
from featurenet_dist.steps.neighbors import NeighborLists
from featurenet_dist.steps.placing import DefaultPlacer, Familiarity
from featurenet_dist.steps.precomputed import Averaging, GivenWeights
from featurenet_dist.steps.scaling import Scaling
from featurenet_dist.steps.views import Components, View
from featurenet_dist.store.run import Record, Run
from featurenet_dist.tasks import Arrays
from featurenet_dist.values import Parts, fingerprint, save_value


def migrated_model(run: Run) -> Model:
    old = Version1(run, finished(run, "train"))
    return Model(old.settings, old.columns, old.placer())


def upgrade(run: Run) -> None:
    """Write the model and the graph's steps beside their old forms, and switch to them in one step."""
    records: dict[str, Record | None] = {"graph": None, "walk": None, "train": None}
    if model := run.record("train"):
        with suppress(StoreError):  # the job makes a damaged model again
            records["train"] = _shared(model) | {"model": store_model(run, migrated_model(run))}
    if graph := run.record("graph"):
        with suppress(StoreError, DataNeededError):  # a saved model has no work to go on from
            records["graph"] = _shared(graph) | _adopt_work(run, graph)
    if records["graph"] and (walk := run.record("walk")):
        records["walk"] = _shared(walk) | {"work": ""}  # the walks follow from these settings
    run.update(records)


def _shared(record: Record) -> Record:
    """What both versions record alike."""
    names = ("settings", "given", "source", "notes", "supervised", "n_walks")
    return {name: record[name] for name in names if name in record}


@dataclass
class Version1:
    """Each method that is named after a step gives the value which that step would have returned."""

    run: Run
    record: Record

    @cached_property
    def settings(self) -> Settings:
        return Settings(**self.record["settings"])

    @property
    def facts(self) -> dict[str, Any]:
        return self.record["facts"]

    @property
    def columns(self) -> Columns:
        stored = self._kept("columns", "columns")
        return Columns(self.facts["n_columns"], stored.get("names"), stored.get("means"))

    def placer(self) -> Placer:
        output = self._kept("output", "output")
        if self.settings.metric == "precomputed":
            return Averaging(output["vectors"], output["mean"])
        if self.settings.recipe == "paper":
            fitted = Interpolation(output["vectors"], output["mean"], self.facts["familiar"])
            return fitted.among(self._index(), self._standardized(self._index().panels), self.settings.metric)
        blend = Blend(output["vectors"], output["mixing"], output["mean"])
        familiarity = Familiarity(self.facts["familiar"], float(output["radius"]))
        head = LinearHead(self._view(output), output["class_vectors"]) if self.record["supervised"] else None
        return DefaultPlacer(self._view(self._kept("points", "projection")), self._index(), blend, familiarity, head)

    def distinct_rows(self, work: Work) -> Nodes:
        return Nodes(self._work("nodes")[0]["of_row"])

    def fit_scaling(self, work: Work) -> Scaling:
        return Scaling(self.facts["scaling"])

    def fit_view(self, work: Work) -> View:
        return self._view(self._kept("points", "projection"))

    def project(self, work: Work) -> Components:
        old = self._work("components", self.facts["n_component_parts"])

        def renamed(number: int) -> Arrays:
            return {"components": old[number]["rows"], "distances": old[number]["distances"]}

        parts = work.fill("components", renamed, range(old.count), "Upgrading")
        return Components(parts, (sum(parts.lengths["components"]), self.facts["n_linear"]))

    def standardize(self, work: Work) -> StandardizedRows:
        index = self._index()
        old = index.panels if index.cells is None else self._work("points", self.facts["lists"][1])
        return self._standardized(_copied(old, work))

    def build_index(self, work: Work) -> Index:
        old = self._index()
        return Index(_copied(old.panels, work), old.n_nodes, old.width, old.cells)

    def find_neighbors(self, work: Work) -> NeighborLists:
        parts = _copied(self._work(*self.facts["lists"]), work)
        return NeighborLists(parts, parts[0]["nodes"].shape[1])

    def read_weights(self, work: Work) -> GivenWeights:
        given, n = self._work("given")[0], self.facts["n_columns"]
        return GivenWeights(sp.csr_array((given["data"], given["indices"], given["indptr"]), shape=(n, n)))

    def link_exactly(self, work: Work) -> Graph:
        nodes = self.distinct_rows(work)
        links = self.run.read_graph()[nodes.rows][:, nodes.rows]
        links.sort_indices()
        return Graph(work.keep("links", graph_part(links)), nodes)

    link_neighbors = link_exactly

    def _kept(self, folder: str, name: str) -> Arrays:
        return self.run.model.get(f"{self.record['folders'][folder]}/{name}/0")

    def _work(self, name: str, count: int = 1) -> Parts:
        return Parts(self.run.work, f"{self.record['folders']['points']}/{name}", count)

    def _view(self, stored: Arrays) -> View:
        return View(
            Scaling(self.facts["scaling"]), stored["scales"], stored["centre"], stored["axes"], stored["offsets"]
        )

    def _standardized(self, parts: Parts) -> StandardizedRows:
        shape = self.facts["n_nodes"], self.facts["width"]
        return StandardizedRows(parts, shape, self.facts["sparse"], self.facts["values_per_row"])

    def _index(self) -> Index:
        index, n_nodes, cells = self.facts["index"], self.facts["n_nodes"], None
        if index["probes"]:
            stored = self._kept("points", "cells")
            search = index["probes"], index.get("margin", 0.0), index["recall"]
            cells = Cells(stored["centres"], stored["nodes"], stored["bounds"], *search)
        row_bytes = 12 * self.facts["values_per_row"] if self.facts.get("sparse") else 4 * index["width"]
        folder = f"{self.record['folders']['points']}/points"
        panels = Parts(self.run.model, folder, index["n_panels"], int(n_nodes * row_bytes))
        return Index(panels, n_nodes, index["width"], cells)


@dataclass
class _AdoptingJob(Job):
    """Takes a step's result from the old run if that has it."""

    old: Version1 = field(kw_only=True)

    def _compute(self, step: Step, work: Work, *arguments: Any, **named: Any) -> Any:
        if hasattr(self.old, step.name):
            return getattr(self.old, step.name)(work)
        return super()._compute(step, work, *arguments, **named)


def _adopt_work(run: Run, record: Record) -> Record:
    """Follow the recipe to its graph with the old results, so that `walk` and `train` find them under today's keys."""
    old, settings = Version1(run, record), Settings(**record["given"])
    digest, n_rows = finished(run, "data")["digest"], len(old._work("nodes")[0]["of_row"])
    # No data has this key, so a fit with the data never mistakes these results for those of today's steps.
    key, sparse = fingerprint(digest, "version 1"), bool(old.facts.get("sparse"))
    outline = Outline(key, n_rows, n_rows * old.columns.count, sparse, "float64", old.columns)
    job = _AdoptingJob(ThreadEngine(1), run.work, old=old)
    graph, _ = stop_at_graph(recipe_for(settings), job, Data(CheckedRows(outline), digest), settings)
    folder = f"outline-{fingerprint(outline)}"
    save_value(run.work, f"{folder}/value", outline)
    return {
        "work": folder,
        "graph": fingerprint(graph),
        "n_nodes": old.facts["n_nodes"],
        "n_links": old.facts["n_links"],
    }


def _copied(parts: Parts, work: Work) -> Parts:
    return work.fill("parts", parts.__getitem__, range(parts.count), "Upgrading")

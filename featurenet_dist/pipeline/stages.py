"""The three stages of a run. Each is skipped if the run already holds its result for this data and these settings."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from featurenet_dist.engines.threads import serial_blas
from featurenet_dist.errors import InputError, StoreError
from featurenet_dist.graph.assembly import Assembler, among_nodes
from featurenet_dist.graph.census import Nodes
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.pipeline.intake import Intake
from featurenet_dist.pipeline.model import AnyRun
from featurenet_dist.pipeline.training import Training
from featurenet_dist.progress import log
from featurenet_dist.recipe import Recipe, SupervisedRecipe, recipe_for
from featurenet_dist.recipe.base import UNFAMILIAR_SHARE
from featurenet_dist.settings import Settings
from featurenet_dist.stage import Stage, fingerprint
from featurenet_dist.tasks import Arrays, Engine
from featurenet_dist.walks import walk_tables


class Stages:
    """Each stage's folder is named by a fingerprint of its settings and of the stage before it."""

    def __init__(self, run: AnyRun, settings: Settings, digest: str, engine: Engine, supervised: bool = False) -> None:
        self.run, self.engine, self.given, self.digest = run, engine, settings, digest
        kind = recipe_for(settings, supervised)
        self.settings = s = kind.with_defaults(settings)
        points = f"points-{fingerprint(digest, kind.causes(s))}"
        self.recipe = kind(s, Stage(run.model, points), Stage(run.work, points))
        self.graph = Stage(run.work, f"graph-{fingerprint(points, s.k, s.tau)}")
        self.walks = self._after(self.graph, "walks", s.p, s.q, s.n_walks, s.walk_length, s.random_state)

    @property
    def training(self) -> Stage:
        return self._after(self.walks, "training", self.recipe.dimensions, self.settings.window, self.settings.trainer)

    def link(self, data: Dataset, intake: Intake, source: dict[str, Any] | None) -> None:
        run, recipe = self.run, self.recipe
        known = run.record("data")
        if known and known["digest"] != self.digest:
            raise StoreError(f"{run.location} was made from other data. Name a new run, or delete that one.")
        reusable = self._has_graph()
        if not reusable:
            for stage in ("train", "walk", "graph"):
                run.forget(stage)
        run.write_rows(len(intake.rows), data.row_names, data.labels, data.groups, data.batch)
        run.finish("data", {"digest": self.digest})

        recipe.facts |= {"n_nodes": len(intake.nodes), "n_columns": intake.rows.shape[1]}
        recipe.work.put("nodes", {"of_row": intake.nodes.of_row})
        with serial_blas():
            recipe.prepare(intake.rows, intake.nodes, self.engine)
        if reusable:
            log.info("Reusing the graph in %s.", run.location)
            recipe.facts = self._record("graph")["facts"] | recipe.facts
        else:
            self._build_graph(intake.nodes)
        folders = {
            "points": recipe.kept.folder,
            "graph": self.graph.folder,
            "columns": self._keep_columns(data, intake),
        }
        run.finish("graph", self._describe() | {"folders": folders, "source": source, "notes": intake.notes})
        self.run.work.drop(self.graph.folder)

    def take_up(self) -> None:
        """Continue without the data, from the graph that the run holds."""
        record = self._record("graph")
        if record["folders"]["graph"] != self.graph.folder:
            raise InputError(f"These settings need another graph than {self.run.location} has. Run `featurenet graph`.")
        self.recipe.facts = record["facts"]

    def walk(self) -> None:
        self.run.forget("walk")
        self._host(_store_walks)
        walked = {"folder": self.walks.folder, "n_walks": self._training().n_walks}
        self.run.finish("walk", self._describe() | walked)

    def train(self, labelled: tuple[Intake, np.ndarray] | None = None) -> None:
        """`labelled` is the data and each row's class, for a supervised model."""
        run, recipe, record = self.run, self.recipe, self._record("graph")
        vectors, nodes = self._host(partial(_vectors, self.training)), recipe.nodes
        with serial_blas():
            if labelled and isinstance(recipe, SupervisedRecipe):
                features, output = recipe.finish_with_labels(
                    vectors, nodes, labelled[0].rows, labelled[1], self.engine.threads
                )
            else:
                features, output = recipe.finish(vectors, nodes, self.engine.threads)
        if not np.isfinite(features).all():
            raise InputError("The values are too large to work with. Divide them, so that none is above 1e150.")

        classes = labelled and fingerprint(labelled[1].tolist())
        kept = Stage(run.model, f"output-{fingerprint(self.training.folder, self.settings.algorithm(), classes)}")
        kept.put("output", output)
        folders = record["folders"] | {"output": kept.folder}
        parts = [*recipe.part_names(), kept.name("output"), Stage(run.model, folders["columns"]).name("columns")]
        run.forget("train")
        run.write_features(features)
        run.finish(
            "train", record | self._describe() | {"folders": folders, "parts": parts, "supervised": bool(labelled)}
        )
        run.clear_model(keep=list(folders.values()))
        reusable = [recipe.work.folder, self.training.folder, (run.record("walk") or {}).get("folder", "")]
        run.clear_work(keep=reusable if run.location else ())

    def _build_graph(self, nodes: Nodes) -> None:
        linker = self.recipe.linker(nodes, self.graph, self.engine)
        indptr, entries, heaviest = Assembler(linker, self.graph).assemble(nodes, self.engine)
        if not self.run.location:  # a stored run keeps them until the graph is whole, in case it must resume
            self.graph.drop("pairs")
        self.run.write_graph(indptr, entries, self.engine)
        best = self.recipe.best_matches(nodes, heaviest)
        familiar = float(np.quantile(best, UNFAMILIAR_SHARE, method="lower")) - 1e-5
        self.recipe.facts |= {"n_links": int(indptr[-1]), "familiar": familiar}
        log.info("Linked %d distinct rows: %s stored links.", len(nodes), f"{indptr[-1]:,}")

    def _has_graph(self) -> bool:
        record = self.run.record("graph")
        if record is None or record["folders"]["graph"] != self.graph.folder:
            return False
        try:
            self.run.read_graph()
        except StoreError as damage:
            log.warning("%s Building the graph again.", damage)
            return False
        return True

    def _keep_columns(self, data: Dataset, intake: Intake) -> str:
        names = None if data.column_names is None else [str(name) for name in data.column_names]
        columns = {"count": np.array(intake.rows.shape[1])}
        columns |= {} if names is None else {"names": np.array(names, object)}
        columns |= {} if intake.means is None else {"means": intake.means}
        stage = Stage(self.run.model, f"columns-{fingerprint(self.digest, names, self.settings.impute)}")
        stage.put("columns", columns)
        return stage.folder

    def _describe(self) -> dict[str, Any]:
        chosen = self.settings.algorithm() | self.recipe.chosen()
        return {"settings": chosen, "given": self.given.algorithm(), "facts": self.recipe.facts}

    def _record(self, stage: str) -> dict[str, Any]:
        return finished(self.run, stage)

    def _after(self, previous: Stage, name: str, *causes: Any) -> Stage:
        return Stage(self.run.work, f"{name}-{fingerprint(previous.folder, *causes)}")

    def _training(self) -> Training:
        return Training(self.settings, self.recipe.facts["n_nodes"], self.recipe.dimensions)

    def _host(self, stage: Any) -> Any:
        training = self._training()
        memory = 16 * self.recipe.facts["n_links"] + 16 * training.n_nodes * training.dimensions
        return self.engine.host(partial(stage, self.run, self.recipe, self.walks, training), memory)


def finished(run: AnyRun, stage: str) -> dict[str, Any]:
    record = run.record(stage)
    if record is None:
        raise StoreError(
            f"{run.location} has no {stage} yet. Make it with: featurenet {stage} DATA --run {run.location}"
        )
    return record


def _node_graph(run: AnyRun, recipe: Recipe, threads: int) -> sp.csr_array:
    return among_nodes(run.read_graph(), recipe.nodes, threads)


def _tables(run: AnyRun, recipe: Recipe, threads: int) -> Arrays:
    return walk_tables(_node_graph(run, recipe, threads), threads)


def _store_walks(run: AnyRun, recipe: Recipe, walks: Stage, training: Training, engine: Engine) -> None:
    training.store_walks(partial(_tables, run, recipe), engine, walks)


def _vectors(work: Stage, run: AnyRun, recipe: Recipe, walks: Stage, training: Training, engine: Engine) -> np.ndarray:
    def train() -> Arrays:
        walked = (run.record("walk") or {}).get("folder") == walks.folder
        stored = walks if walked and all(walks.has("walks", shard) for shard in training.shards) else None
        checkpoints = work if run.location else None
        return {"vectors": training.vectors(partial(_tables, run, recipe), engine, checkpoints, stored)}

    vectors = work.once("vectors", train)["vectors"]
    work.drop("checkpoint")
    with serial_blas():
        return recipe.refine(vectors, partial(_node_graph, run, recipe, engine.threads), engine.threads)

"""What a search of p and q scores on a given graph: its nodes' sets of labels, or links that it hides."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.errors import InputError
from featurenet_dist.evaluation.design import Design
from featurenet_dist.evaluation.links import HELD_OUT_SHARE, HeldOutLinks, hold_out_links
from featurenet_dist.evaluation.multilabel import indicator, predict_labels
from featurenet_dist.io.dataset import Dataset
from featurenet_dist.related import related_rows
from featurenet_dist.resources import usable_cores
from featurenet_dist.search.nested import Judge, Outcome
from featurenet_dist.search.space import Space


@dataclass(frozen=True)
class GraphProblem:
    #: The graph that is walked.
    data: Dataset
    design: Design
    make_judge: Callable[..., Judge]
    scoring: str

    @classmethod
    def of(cls, data: Dataset, labels: Any, space: Space, n_folds: int, scoring: str | None) -> "GraphProblem":
        """For a set of `labels` for each node, or with None for hidden links."""
        folding = space.C, n_folds, space.settings.random_state
        if labels is None:
            held = hold_out_links(data.X, HELD_OUT_SHARE, space.settings.random_state)
            design = Design(held.is_link, np.array(["unlinked", "linked"]), None, True, None, *folding)
            return cls(Dataset(held.remaining), design, partial(LinkJudge, held), scoring or "auc")
        if scoring not in (None, "f1_micro"):
            raise InputError(f"Sets of labels are scored by f1_micro, not {scoring}. Leave the scoring out.")
        truth = indicator(labels)
        if len(truth) != data.X.shape[0]:
            raise InputError(f"The graph has {data.X.shape[0]} nodes, but there are labels for {len(truth)}.")
        nodes, own_labels = np.nonzero(truth)
        related = related_rows(data.X, None, data.groups)
        groups = nodes if related is None else related[nodes]
        design = Design(own_labels, np.arange(truth.shape[1]), groups, False, None, *folding)
        return cls(Dataset(data.X), design, partial(LabelSetJudge, truth), "f1_micro")


class LinkJudge(Judge):
    """Each sample is a pair of nodes."""

    def __init__(self, held: HeldOutLinks, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._held = held

    def _score(self, features: np.ndarray, threads: int) -> tuple[Outcome, list[np.ndarray]]:
        return super()._score(self._held.features(features), threads)


class LabelSetJudge(Judge):
    """Each sample is one label of one node. It is answered with that label if the node was given it, and otherwise
    with one that the node was wrongly given. The F1s of those answers are then the F1s of the sets.
    """

    def __init__(self, truth: np.ndarray, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._sets, self._nodes = truth, np.nonzero(truth)[0]

    def _score(self, features: np.ndarray, threads: int) -> tuple[Outcome, list[np.ndarray]]:
        return super()._score(features[self._nodes], threads)

    def _out_of_fold(self, features: np.ndarray, threads: int) -> np.ndarray:
        tests = [self.design.folds == fold for fold in np.unique(self.design.folds)]
        results = ThreadEngine(usable_cores(threads)).map(partial(self._outputs, features), tests, "Scoring folds")
        return np.concatenate(results, axis=1)[:, np.argsort(np.argsort(self.design.folds, kind="stable"))]

    def _outputs(self, features: np.ndarray, test: np.ndarray) -> np.ndarray:
        nodes, first = np.unique(self._nodes, return_index=True)
        truth, tested = self._sets[nodes], test[first]
        given = predict_labels(features[first], truth, ~tested, tested, self.design.C)
        rows, own_labels = np.nonzero(truth[tested])
        outputs = np.zeros((len(given), len(rows), truth.shape[1]), bool)
        for output, predicted in zip(outputs, given, strict=True):
            answers = own_labels.copy()
            # A node has as many wrong labels as missed ones, and both lists are in the order of the nodes.
            answers[~predicted[rows, own_labels]] = np.nonzero(predicted & ~truth[tested])[1]
            output[np.arange(len(rows)), answers] = True
        return outputs

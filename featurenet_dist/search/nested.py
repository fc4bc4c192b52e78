"""Nested cross-validation of a whole search.

The folds are dealt into parts. Each part has a view of the search that never sees its labels, not even as a
classifier's training rows. That view picks a winner from the other parts, and the winner is then scored on the part.
View 0 is the search proper, which has every label, and view i is blind to part i - 1.
"""

from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from featurenet_dist.engines.threads import serial_blas
from featurenet_dist.errors import InputError
from featurenet_dist.evaluation.design import Design
from featurenet_dist.evaluation.intervals import Draws
from featurenet_dist.evaluation.predictions import Predictions
from featurenet_dist.evaluation.results import summarise
from featurenet_dist.evaluation.validation import fit_outputs, out_of_fold
from featurenet_dist.rows import UNLABELLED
from featurenet_dist.search.criteria import COUNTING, brier_shares, row_shares

MAX_PARTS = 5
ALL_LABELS = 0
#: A lead over the defaults counts only beyond this many of its standard errors.
NOISE_MARGIN = 1.5
CLASS_FIGURES = ("f1_micro", "f1_macro", "f1_micro_std", "f1_macro_std")
TARGET_FIGURES = ("r2", "rmse")


@dataclass(frozen=True)
class Outcome:
    """Of one embedding. A failed one has only its `error`."""

    #: For each C, its value and figures, with every label in sight.
    scores: list[dict[str, float]] = field(default_factory=list)
    #: For each view: the criterion at the best C, and that C's place in the list.
    values: list[float] = field(default_factory=list)
    choices: list[int] = field(default_factory=list)
    #: For each view, what is left of the lead over the untuned embedding after a margin for noise. A grid has none.
    assured_leads: list[float] = field(default_factory=list)
    #: For each part, at the C that was chosen without it: the criterion, and the accuracy where there are classes.
    outer: list[float] = field(default_factory=list)
    outer_accuracy: list[float] = field(default_factory=list)
    error: str | None = None

    @property
    def best(self) -> dict[str, float]:
        return self.scores[self.choices[ALL_LABELS]]


class Judge:
    """Scores an embedding as each view sees it."""

    def __init__(self, design: Design, criterion: str, nested: bool, cautious: bool = False) -> None:
        """A `cautious` judge also weighs each embedding against the untuned one."""
        if design.folds.max() < 2:
            raise InputError(
                "A search needs at least 3 folds: to train, to choose and to test. Give more rows or groups."
            )
        self.design, self.criterion, self.cautious = design, criterion, cautious
        self._rows = np.flatnonzero(design.folds != UNLABELLED)
        self._truth, self._parts = design.truth[self._rows], design.folds[self._rows] % MAX_PARTS
        #: Empty if there is to be no nested estimate.
        self.part_sizes = np.bincount(self._parts) if nested else np.zeros(0, int)
        self._seen = [self._parts >= 0, *(self._parts != part for part in range(len(self.part_sizes)))]
        groups = None if design.groups is None else design.groups[self._rows]
        self._draws = [Draws(None if groups is None else groups[seen], int(seen.sum())) for seen in self._seen]
        self._untuned_shares: list[np.ndarray] | None = None

    @property
    def views(self) -> range:
        return range(len(self._seen))

    @property
    def figures(self) -> list[str]:
        usual = TARGET_FIGURES if self.design.classes is None else CLASS_FIGURES
        return list(dict.fromkeys([*usual, self.criterion]))

    def score_untuned(self, features: np.ndarray, threads: int) -> Outcome:
        """Later embeddings are compared with this one."""
        outcome, self._untuned_shares = self._score(features, threads)
        return outcome

    def score(self, features: np.ndarray, threads: int) -> Outcome:
        return self._score(features, threads)[0]

    def _score(self, features: np.ndarray, threads: int) -> tuple[Outcome, list[np.ndarray]]:
        outputs = self._out_of_fold(features, threads)
        with serial_blas():
            answers = [self._kept(outputs), *self._blind_answers(features[self._rows])]
        by_view = [(own, self._truth[seen]) for own, seen in zip(answers, self._seen, strict=True)]
        shares = [row_shares(self.criterion, *each) for each in by_view]
        choices = [int(own.mean(axis=1).round(12).argmax()) for own in shares]
        chosen = [own[choice] for own, choice in zip(shares, choices, strict=True)]
        evidence = chosen
        if self.cautious and self.criterion in COUNTING:
            evidence = [brier_shares(self.criterion, *each) for each in by_view]
        predicted = outputs[..., 0] if self.design.classes is None else outputs.argmax(axis=-1)

        def on_own_parts(of_rows: np.ndarray) -> list[float]:
            return [float(of_rows[choice, self._parts == part].mean()) for part, choice in enumerate(choices[1:])]

        outcome = Outcome(
            scores=[self._figures(*at_C) for at_C in zip(self.design.C, predicted, shares[ALL_LABELS], strict=True)],
            values=[float(own.mean()) for own in chosen],
            choices=choices,
            assured_leads=self._assured_leads(evidence),
            outer=on_own_parts(shares[ALL_LABELS]),
            outer_accuracy=[] if self.design.classes is None else on_own_parts(predicted == self._truth),
        )
        return outcome, evidence

    def _kept(self, outputs: np.ndarray) -> np.ndarray:
        """As little of a model's outputs as is needed: values, class numbers or margins."""
        if self.design.classes is None:
            return outputs[..., 0]
        return outputs.argmax(axis=-1) if self.criterion in COUNTING and not self.cautious else outputs

    def _out_of_fold(self, features: np.ndarray, threads: int) -> np.ndarray:
        return out_of_fold(features, self.design, threads)[:, self._rows]

    def _outputs(self, features: np.ndarray, test: np.ndarray) -> np.ndarray:
        """For the `test` rows among the scored ones, from a model of the others."""
        return fit_outputs(features[~test], self._truth[~test], features[test], self.design)

    def _blind_answers(self, features: np.ndarray) -> list[np.ndarray]:
        """For each part, the answers for the other parts' rows. A model trained without two parts serves both."""
        n_parts, parts = len(self.part_sizes), self._parts
        pieces: list[list[np.ndarray]] = [[] for _ in range(n_parts)]
        for a, b in combinations(range(n_parts), 2):
            test = (parts == a) | (parts == b)
            answers = self._kept(self._outputs(features, test))
            pieces[a].append(answers[:, parts[test] == b])
            pieces[b].append(answers[:, parts[test] == a])
        # Each view's pieces lie in the order of their parts, and go back into the order of the rows.
        places = [np.argsort(np.argsort(parts[seen], kind="stable")) for seen in self._seen[1:]]
        return [np.concatenate(own, axis=1)[:, place] for own, place in zip(pieces, places, strict=True)]

    def _figures(self, C: float, predicted: np.ndarray, shares: np.ndarray) -> dict[str, Any]:
        score = summarise(
            Predictions(self._truth, predicted, self.design.folds[self._rows], None, self.design.classes), C
        )
        usual = TARGET_FIGURES if self.design.classes is None else CLASS_FIGURES
        return {"C": C, self.criterion: float(shares.mean())} | {name: getattr(score, name) for name in usual}

    def _assured_leads(self, evidence: list[np.ndarray]) -> list[float]:
        if not self.cautious or self._untuned_shares is None:
            return []
        leads = []
        for shares, untuned, draws in zip(evidence, self._untuned_shares, self._draws, strict=True):
            gains = shares - untuned
            error = draws.variance((gains - gains.mean()) / len(gains)) ** 0.5
            leads.append(float(gains.mean() - NOISE_MARGIN * error))
        return leads

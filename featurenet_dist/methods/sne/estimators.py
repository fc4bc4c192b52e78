"""t-SNE (van der Maaten and Hinton, 2008) and SNE (Hinton and Roweis, 2002): one descent, two objectives."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_scalar

from featurenet_dist.budget import require_memory
from featurenet_dist.errors import InputError, import_extra
from featurenet_dist.methods.base import LeadingComponents, Reducer
from featurenet_dist.methods.sne.objective import Objective
from featurenet_dist.progress import log
from featurenet_dist.resources import usable_cores

Gradient = Callable[[np.ndarray, float, bool], tuple[np.ndarray, float]]

PCA_COMPONENTS = 50
START_SPREAD = 1e-4
REPORT_EVERY = 100
#: Beyond this many rows, openTSNE's approximation draws a 2-D map sooner than the exact method.
MOST_EXACT_ROWS = 10_000


class _NeighbourEmbedding(Reducer):
    """The shared core. Neither method can place new rows, so there is no `transform`."""

    n_components: int
    perplexity: float
    max_iter: int
    random_state: int
    n_jobs: int

    def _embed(self, reduced: np.ndarray, start: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        X = self._training_rows(X)
        check_scalar(self.n_components, "n_components", int, min_val=1)
        check_scalar(self.max_iter, "max_iter", int, min_val=1)
        check_scalar(self.perplexity, "perplexity", Real, min_val=1)
        n = X.shape[0]
        if self.perplexity > n - 1:
            raise InputError(
                f"A perplexity of {self.perplexity:g} needs more rows than {n}. "
                f"Lower it, as in --option perplexity={max(1, (n - 1) // 3)}."
            )
        if self.is_exact(n):
            require_memory(4 * n * n, f"Exact {type(self).__name__} of {n} rows")
        reduced = LeadingComponents(X, max(PCA_COMPONENTS, self.n_components), self.random_state)(X)
        # The noise lets the map use axes that the data lacks.
        start = 0.01 * np.random.default_rng(self.random_state).normal(size=(n, self.n_components))
        start[:, : reduced.shape[1]] += reduced[:, : self.n_components]
        self.embedding_ = self._embed(reduced, START_SPREAD * start)
        self.n_iter_, self._n_features_out = self.max_iter, self.n_components
        return self.embedding_

    def is_exact(self, n_rows: int) -> bool:
        return True

    def _descend(self, gradient_at: Gradient, Y: np.ndarray, early_exaggeration: float, rate: float) -> np.ndarray:
        """Gradient descent with momentum and a gain for each coordinate. The first quarter exaggerates attraction."""
        n_early = self.max_iter // 4
        for steps, exaggeration, momentum in (
            (range(n_early), early_exaggeration, 0.5),
            (range(n_early, self.max_iter), 1.0, 0.8),
        ):
            velocity, gains = np.zeros_like(Y), np.ones_like(Y)
            for step in steps:
                reporting = step > 0 and step % REPORT_EVERY == 0
                gradient, divergence = gradient_at(Y, exaggeration, reporting)
                if reporting:
                    log.info("%s step %d of %d: KL %.4f", type(self).__name__, step, self.max_iter, divergence)
                gains = np.maximum(np.where(velocity * gradient < 0, gains + 0.2, gains * 0.8), 0.01)
                velocity = momentum * velocity - rate / exaggeration * gains * gradient
                Y = Y + velocity
                Y -= Y.mean(axis=0)
                # Exaggeration can shrink a map until float32 loses it. Forces are linear there, so scale is free.
                if 0 < (spread := np.abs(Y).max()) < START_SPREAD:
                    Y, velocity = Y * (START_SPREAD / spread), velocity * (START_SPREAD / spread)
        self.kl_divergence_ = float(gradient_at(Y, 1.0, True)[1])
        return Y


class TSNE(_NeighbourEmbedding):
    """t-SNE of the leading 50 principal components. Sets `embedding_` and `kl_divergence_`.

    `degrees_of_freedom=None` is `n_components` − 1, at least 1, as in scikit-learn. A 2-D map of more than 10000 rows
    is left to openTSNE unless `exact` is set. The exact method holds 4 bytes for each pair of rows.
    """

    def __init__(
        self,
        n_components: int = 2,
        perplexity: float = 30.0,
        max_iter: int = 750,
        early_exaggeration: float = 12.0,
        degrees_of_freedom: int | None = None,
        exact: bool | None = None,
        random_state: int = 0,
        n_jobs: int = -1,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.max_iter = max_iter
        self.early_exaggeration = early_exaggeration
        self.degrees_of_freedom = degrees_of_freedom
        self.exact = exact
        self.random_state = random_state
        self.n_jobs = n_jobs

    def is_exact(self, n_rows: int) -> bool:
        return (self.n_components != 2 or n_rows <= MOST_EXACT_ROWS) if self.exact is None else self.exact

    def _embed(self, reduced: np.ndarray, start: np.ndarray) -> np.ndarray:
        freedom = max(self.n_components - 1, 1) if self.degrees_of_freedom is None else self.degrees_of_freedom
        check_scalar(freedom, "degrees_of_freedom", int, min_val=1)
        check_scalar(self.early_exaggeration, "early_exaggeration", Real, min_val=1)
        if not self.is_exact(len(start)):
            return self._approximate(reduced, start, freedom)
        gradient_at = partial(Objective(reduced, self.perplexity, usable_cores(self.n_jobs)).student, freedom=freedom)
        return self._descend(gradient_at, start, self.early_exaggeration, rate=len(start) / 4)

    def _approximate(self, reduced: np.ndarray, start: np.ndarray, freedom: int) -> np.ndarray:
        library = import_extra("openTSNE", "tsne", f"t-SNE of {len(start)} rows without exact=True")
        embedding = library.TSNE(
            self.n_components,
            perplexity=self.perplexity,
            early_exaggeration=self.early_exaggeration,
            early_exaggeration_iter=self.max_iter // 4,
            n_iter=self.max_iter - self.max_iter // 4,
            dof=freedom,
            initialization=start,
            callbacks=lambda step, divergence, _: log.info("openTSNE step %d: KL %.4f", step, divergence),
            callbacks_every_iters=REPORT_EVERY,
            random_state=self.random_state,
            n_jobs=usable_cores(self.n_jobs),
        ).fit(reduced)
        self.kl_divergence_ = float(embedding.kl_divergence)
        return np.array(embedding)


class SNE(_NeighbourEmbedding):
    """The original, asymmetric SNE of the leading 50 principal components. `kl_divergence_` is a mean over rows."""

    def __init__(
        self,
        n_components: int = 2,
        perplexity: float = 30.0,
        max_iter: int = 300,
        random_state: int = 0,
        n_jobs: int = -1,
    ) -> None:
        self.n_components = n_components
        self.perplexity = perplexity
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _embed(self, reduced: np.ndarray, start: np.ndarray) -> np.ndarray:
        objective = Objective(reduced, self.perplexity, usable_cores(self.n_jobs))
        # Gaussian attraction grows with distance, like a spring: the most linked row decides the longest stable step.
        stiffness = 4 * float(objective.affinities.sum(axis=1).max())
        return self._descend(objective.gaussian, start, early_exaggeration=1.0, rate=0.5 / stiffness)

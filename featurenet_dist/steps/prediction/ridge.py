"""Kernel ridge regression, solved exactly, and linear ridge regression for any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg

from featurenet_dist.steps.prediction.points import Points
from featurenet_dist.values import Value

#: Each kernel's rate of decay, in units of the typical distance between two rows.
LAPLACE_RATE, GAUSSIAN_RATE, COSINE_RATE = 0.5, 0.15, 2.0
CONJUGATE_STEPS = 40
#: A float32 kernel is factorised as it is, at twice the speed, if its ridge is this share of its diagonal.
FLOAT32_RIDGE = 2e-3


@dataclass
class Pairs:
    """All that a kernel asks of each pair of a left and a right row."""

    products: np.ndarray
    left_squares: np.ndarray
    right_squares: np.ndarray
    #: The training rows' mean squared distance from their centre.
    variance: float

    @classmethod
    def within(cls, points: Points) -> "Pairs":
        products = points.products(points)
        squares = products.diagonal().copy()
        variance = float(squares.mean(dtype=np.float64) - products.mean(dtype=np.float64))
        # Rows that are all alike leave only rounding errors.
        return cls(products, squares, squares, max(variance, 1e-3 * float(squares.mean()), 1e-30))

    @cached_property
    def squared_distances(self) -> np.ndarray:
        """Their mean among training rows is 1."""
        squares = self.left_squares[:, None] + self.right_squares
        # A root would magnify the rounding error in the distance between equal rows.
        squares *= (1 - 32 * np.finfo(squares.dtype).eps) / 2
        squares -= self.products
        squares /= self.variance
        return np.maximum(squares, 0, out=squares)

    def kernel(self, name: str) -> np.ndarray:
        match name:
            case "linear":
                return self.products / self.variance
            case "laplace":
                exponents = np.sqrt(self.squared_distances)
                exponents *= -LAPLACE_RATE
            case "gaussian":
                exponents = -GAUSSIAN_RATE * self.squared_distances
            case "cosine":
                floor = 1e-3 * self.variance
                exponents = self.products * (COSINE_RATE / np.sqrt(self.left_squares + floor))[:, None]
                exponents /= np.sqrt(self.right_squares + floor)
                exponents -= COSINE_RATE
        return np.exp(exponents, out=exponents)


def solve(kernel: np.ndarray, targets: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's coefficients, and the intercepts. The penalty is relative to the variance that the kernel holds."""
    mean = targets.mean(axis=0)
    diagonal = float(kernel.diagonal().mean(dtype=np.float64))
    variance = max(diagonal - float(kernel.mean(dtype=np.float64)), 1e-3 * diagonal, 1e-9)
    dtype = kernel.dtype if penalty * variance > FLOAT32_RIDGE * diagonal else np.float64
    # A constant in the kernel stands for an intercept.
    system = np.add(kernel, variance, dtype=dtype)
    system.flat[:: len(system) + 1] += penalty * variance
    factor = scipy.linalg.cho_factor(system.T, lower=True, overwrite_a=True, check_finite=False)
    coefficients = scipy.linalg.cho_solve(factor, (targets - mean).astype(dtype), check_finite=False)
    return coefficients, mean + variance * coefficients.sum(axis=0, dtype=np.float64)


@dataclass(frozen=True)
class KernelRidges(Value):
    """Several fits to the same weighted points, each with its own kernel and penalty."""

    weights: np.ndarray | None
    variance: float
    kernels: tuple[str, ...]
    coefficients: np.ndarray  # (fits, rows, targets)
    intercepts: np.ndarray  # (fits, targets)

    @classmethod
    def fit(
        cls, points: Points, weights: np.ndarray | None, targets: np.ndarray, options: Sequence[tuple[str, float]]
    ) -> "KernelRidges":
        """`options` holds each fit's kernel and penalty, with those of one kernel side by side."""
        dtype = precision(targets)
        pairs = Pairs.within(points.weighted(weights, dtype))
        kernels = tuple(name for name, _ in options)
        coefficients = np.empty((len(options), *targets.shape), dtype)
        intercepts = np.empty((len(options), targets.shape[1]))
        for number, (name, penalty) in enumerate(options):
            if name not in kernels[:number]:
                kernel = pairs.kernel(name)
            coefficients[number], intercepts[number] = solve(kernel, targets, penalty)
        return cls(weights, pairs.variance, kernels, coefficients, intercepts)

    def predict(self, training: Points, queries: Points, dtype: Any) -> np.ndarray:
        """Each fit's predictions, of shape (fits, queries, targets)."""
        training, queries = training.weighted(self.weights, dtype), queries.weighted(self.weights, dtype)
        pairs = Pairs(queries.products(training), queries.row_squares(), training.row_squares(), self.variance)
        predictions = np.empty((len(self.kernels), len(queries), self.intercepts.shape[1]), dtype)
        for number, name in enumerate(self.kernels):
            if name not in self.kernels[:number]:
                kernel = pairs.kernel(name)
            predictions[number] = kernel @ self.coefficients[number] + self.intercepts[number]
        return predictions


def precision(targets: np.ndarray) -> Any:
    """A measured target can need the faintest components. Classes do not, and float32 is twice as fast."""
    return np.float64 if targets.shape[1] == 1 else np.float32


@dataclass(frozen=True)
class LinearRidge(Value):
    slopes: np.ndarray  # (columns, targets)
    intercepts: np.ndarray

    @classmethod
    def fit(cls, points: Points, weights: np.ndarray | None, targets: np.ndarray, penalty: float) -> "LinearRidge":
        """By conjugate gradients on the normal equations, for all targets at once. The points are never copied."""
        n = len(points)
        weights = np.ones((points.width, 1), np.float32) if weights is None else weights[:, None]
        centre, mean = points.sums(np.full((1, n), 1 / n))[0], targets.mean(axis=0)
        ridge = penalty * float(points.column_squares() @ weights[:, 0] ** 2) / n

        def moments(values: np.ndarray) -> np.ndarray:
            return weights * points.sums((values - values.mean(axis=0)).T).T

        residuals = moments(targets)
        slopes, direction, sizes = np.zeros_like(residuals), residuals.copy(), _column_dots(residuals, residuals)
        for _ in range(CONJUGATE_STEPS):
            image = moments(points.times(weights * direction)) + ridge * direction
            step = sizes / _column_dots(direction, image)
            slopes += step * direction
            residuals -= step * image
            sizes, earlier = _column_dots(residuals, residuals), sizes
            direction = residuals + sizes / earlier * direction
        slopes *= weights
        return cls(slopes, mean - centre @ slopes)

    def predict(self, queries: Points) -> np.ndarray:
        return queries.weighted(None, np.float64).times(self.slopes) + self.intercepts


def _column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Never zero, so that a target which is already solved divides safely."""
    return np.einsum("ij,ij->j", left, right) + np.float32(1e-30)

"""Haar features of images: differences between the halves of rectangles, read from an integral image."""

import math
from typing import Any, Self

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.errors import InputError
from featurenet_dist.kernels.jit import kernel
from featurenet_dist.methods.base import Reducer, dense
from featurenet_dist.resources import usable_cores
from featurenet_dist.tasks import spans

#: A rectangle's least and greatest share of the image: 130 to 170 pixels of 28 × 28.
AREA_SHARES = (130 / 784, 170 / 784)
IMAGES_PER_TASK = 2048
#: Pixels of these types are read as they are. Any other type is converted to the first.
PIXEL_TYPES = (np.float64, np.float32, np.uint8)


class HaarFeatures(Reducer):
    """Two features for each of `n_rectangles` seeded rectangles: left half minus right, then top half minus bottom.

    Each row is an image of `image_shape` (height, width), line after line; `None` means square.
    `rectangles_` holds top, left, height and width. Sides are even, so that a flat image gives zeros.
    """

    def __init__(
        self,
        image_shape: tuple[int, int] | None = None,
        n_rectangles: int = 100,
        random_state: int = 0,
        n_jobs: int = -1,
    ) -> None:
        self.image_shape = image_shape
        self.n_rectangles = n_rectangles
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        check_scalar(self.n_rectangles, "n_rectangles", int, min_val=1)
        n_pixels = validate_data(self, X, accept_sparse="csr", dtype=PIXEL_TYPES).shape[1]
        shape = np.array((math.isqrt(n_pixels),) * 2 if self.image_shape is None else self.image_shape)
        if shape.shape != (2,) or shape.dtype.kind != "i" or shape.prod() != n_pixels or shape.min() < 2:
            raise InputError(
                f"Rows of {n_pixels} values are not images of shape {shape.tolist()}, at least 2 pixels each way. "
                "Give the height and width, as in --option image_shape=28,28."
            )
        self.image_shape_ = tuple(shape.tolist())
        self.rectangles_ = _draw_rectangles(shape, self.n_rectangles, np.random.default_rng(self.random_state))
        self._n_features_out = 2 * self.n_rectangles
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=PIXEL_TYPES, reset=False)
        features = np.empty((X.shape[0], self._n_features_out))
        # Each rectangle's 3 × 3 corners and midpoints, as positions in the flattened integral image.
        top, left, height, width = self.rectangles_.T[:, :, None]
        lines, columns = top + np.arange(3) * height // 2, left + np.arange(3) * width // 2
        grids = (lines[:, :, None] * (self.image_shape_[1] + 1) + columns[:, None, :]).reshape(-1, 9).astype(np.uint32)

        def measure(span: tuple[int, int]) -> None:
            images = np.ascontiguousarray(dense(X[slice(*span)])).reshape(-1, *self.image_shape_)
            _half_differences(images, grids, features[slice(*span)])

        ThreadEngine(usable_cores(self.n_jobs)).map(measure, spans(len(features), IMAGES_PER_TASK), "Haar features")
        return features


def _draw_rectangles(shape: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    sizes = np.mgrid[2 : shape[0] + 1 : 2, 2 : shape[1] + 1 : 2].reshape(2, -1).T
    shares = sizes.prod(axis=1) / shape.prod()
    # A tiny image may have no size in the range; then the nearest sizes serve.
    miss = np.abs(shares - shares.clip(*AREA_SHARES))
    chosen = rng.choice(sizes[miss == miss.min()], count)
    return np.hstack([rng.integers(shape - chosen + 1), chosen])


@kernel
def _half_differences(images: np.ndarray, grids: np.ndarray, features: np.ndarray) -> None:
    n_images, height, width = images.shape
    integral = np.zeros((height + 1, width + 1))
    flat = integral.reshape(-1)
    for image in range(n_images):
        for line in range(height):
            running = 0.0
            for column in range(width):
                running += images[image, line, column]
                integral[line + 1, column + 1] = integral[line, column + 1] + running
        for r in range(len(grids)):
            top_left, top, top_right = flat[grids[r, 0]], flat[grids[r, 1]], flat[grids[r, 2]]
            left, right = flat[grids[r, 3]], flat[grids[r, 5]]
            bottom_left, bottom, bottom_right = flat[grids[r, 6]], flat[grids[r, 7]], flat[grids[r, 8]]
            whole = bottom_right - bottom_left - top_right + top_left
            features[image, 2 * r] = 2 * (bottom - bottom_left - top + top_left) - whole
            features[image, 2 * r + 1] = 2 * (right - left - top_right + top_left) - whole

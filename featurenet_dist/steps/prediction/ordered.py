"""Views of rows whose columns have an order: curves such as spectra and series, and pictures."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import correlate1d

from featurenet_dist.kernels.jit import kernel
from featurenet_dist.values import Value

#: Neighbouring columns of a curve, and of a picture, are at least this correlated.
CURVE_CORRELATION, PICTURE_CORRELATION = 0.7, 0.3
#: In a picture, a column is this much more correlated with the one below than with one half a line away.
LINE_PROMINENCE = 0.1
MIN_CURVE_LENGTH, MIN_PICTURE_SIDE = 16, 8
#: The Savitzky-Golay first derivative over seven points.
SLOPE_FILTER = np.arange(-3, 4) / 28
N_FILTERS, N_TAPS, N_LEVELS, MAX_SHAPE_LENGTH = 96, 9, 6, 512
N_DIRECTIONS, POOLS_PER_SIDE = 8, 7


def column_order(sample: np.ndarray) -> int:
    """Columns in a line: all of them for a curve, a picture's width, or 0 if they have no order."""
    width = sample.shape[1]
    deviations = sample.std(axis=0)
    varies = deviations > 0
    standard = (sample - sample.mean(axis=0)) / np.where(varies, deviations, 1)

    def correlation(lag: int) -> float:
        pairs = np.einsum("ij,ij->j", standard[:, lag:], standard[:, :-lag])[varies[lag:] & varies[:-lag]]
        return float(np.median(pairs)) / len(sample) if len(pairs) else 0.0

    if width < MIN_CURVE_LENGTH or correlation(1) < PICTURE_CORRELATION:
        return 0
    lines = [line for line in range(MIN_PICTURE_SIDE, width // MIN_PICTURE_SIDE + 1) if width % line == 0]
    below = {line: correlation(line) for line in lines}
    for line in sorted(below, key=lambda line: -below[line]):
        if below[line] >= max(PICTURE_CORRELATION, correlation(line // 2) + LINE_PROMINENCE):
            return line
    return width if correlation(1) >= CURVE_CORRELATION else 0


@dataclass(frozen=True)
class Filter(Value):
    def apply(self, block: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@dataclass(frozen=True)
class Slopes(Filter):
    """A smoothed derivative, which takes away a spectrum's baseline."""

    def apply(self, block: np.ndarray) -> np.ndarray:
        return correlate1d(block, SLOPE_FILTER, axis=1, mode="nearest")


@dataclass(frozen=True)
class Shapes(Filter):
    """How often and how strongly a curve matches random dilated filters, wherever along it that is.

    This follows ROCKET and MiniRocket (Dempster, Petitjean, Schmidt and Webb 2020, 2021).
    """

    taps: np.ndarray  # (filters, taps)
    dilations: np.ndarray
    levels: np.ndarray  # (filters, levels)

    @classmethod
    def fit(cls, sample: np.ndarray) -> Self:
        rng, curves = np.random.default_rng(0), _shortened(sample[:: max(1, len(sample) // 32)])
        taps = rng.standard_normal((N_FILTERS, N_TAPS)).astype(np.float32)
        taps -= taps.mean(axis=1, keepdims=True)
        length = curves.shape[1]
        dilations = (((length - 1) / (N_TAPS - 1)) ** rng.random(N_FILTERS)).astype(np.int64)
        levels, padded = np.empty((N_FILTERS, N_LEVELS), np.float32), _padded(curves)
        responses = np.empty_like(curves)
        for number in range(N_FILTERS):
            for curve, response in zip(padded, responses, strict=True):
                _respond(curve, taps[number], dilations[number], response)
            levels[number] = np.quantile(responses, rng.uniform(0.03, 0.97, N_LEVELS))
        return cls(taps, dilations, levels)

    def apply(self, block: np.ndarray) -> np.ndarray:
        matches = np.empty((len(block), N_FILTERS, N_LEVELS + 2), np.float32)
        _match(_padded(_shortened(block)), self.taps.copy(), self.dilations.copy(), self.levels.copy(), matches)
        return matches.reshape(len(block), -1)


def _shortened(curves: np.ndarray) -> np.ndarray:
    """Sums over runs of columns, less each curve's mean, which float32 would otherwise spend its digits on."""
    run = -(-curves.shape[1] // MAX_SHAPE_LENGTH)
    sums = curves[:, : curves.shape[1] // run * run].reshape(len(curves), -1, run).sum(axis=2)
    return np.ascontiguousarray(sums - sums.mean(axis=1, keepdims=True), np.float32)


def _padded(curves: np.ndarray) -> np.ndarray:
    return np.pad(curves, ((0, 0), (curves.shape[1], curves.shape[1])), mode="edge")


@kernel
def _respond(padded: np.ndarray, taps: np.ndarray, dilation: int, response: np.ndarray) -> None:
    length = len(response)
    response[:] = 0
    for tap in range(N_TAPS):
        shifted = padded[length + (tap - N_TAPS // 2) * dilation :]
        for i in range(length):
            response[i] += taps[tap] * shifted[i]


@kernel
def _match(padded: np.ndarray, taps: np.ndarray, dilations: np.ndarray, levels: np.ndarray, out: np.ndarray) -> None:
    response = np.empty(padded.shape[1] // 3, np.float32)
    for row in range(len(padded)):
        for number in range(len(taps)):
            _respond(padded[row], taps[number], dilations[number], response)
            for level in range(N_LEVELS):
                count, threshold = 0, levels[number, level]
                for i in range(len(response)):
                    count += response[i] > threshold
                out[row, number, level] = count
            out[row, number, N_LEVELS], out[row, number, N_LEVELS + 1] = response.min(), response.max()


@dataclass(frozen=True)
class Edges(Filter):
    """A picture's histograms of oriented gradients (Dalal and Triggs 2005), which a small shift hardly changes."""

    width: int

    def apply(self, block: np.ndarray) -> np.ndarray:
        pictures = np.ascontiguousarray(block, np.float64).reshape(len(block), -1, self.width)
        down, across = (_pools(side) for side in pictures.shape[1:])
        histograms = np.zeros((len(block), POOLS_PER_SIDE + 1, POOLS_PER_SIDE + 1, N_DIRECTIONS))
        _pool_gradients(pictures, down, across, histograms)
        histograms = histograms[:, :-1, :-1]
        # Each pool is measured partly against itself, so that a shadow does not hide its edges.
        strengths = histograms.sum(axis=3, keepdims=True)
        histograms /= strengths + strengths.mean(axis=(1, 2), keepdims=True) + 1e-300
        return np.sqrt(histograms).reshape(len(block), -1)


def _pools(side: int) -> np.ndarray:
    """Each pixel's place among the pools. It counts toward the one on either side."""
    return np.linspace(0, POOLS_PER_SIDE - 1, side)


@kernel
def _pool_gradients(pictures: np.ndarray, down: np.ndarray, across: np.ndarray, out: np.ndarray) -> None:
    n, height, width = pictures.shape
    for row in range(n):
        picture = pictures[row]
        for y in range(height):
            for x in range(width):
                rise = picture[min(y + 1, height - 1), x] - picture[max(y - 1, 0), x]
                run = picture[y, min(x + 1, width - 1)] - picture[y, max(x - 1, 0)]
                if rise == 0 and run == 0:
                    continue
                strength = np.hypot(rise, run)
                direction = (np.arctan2(rise, run) / (2 * np.pi) + 1) * N_DIRECTIONS
                for i in range(int(down[y]), int(down[y]) + 2):
                    for j in range(int(across[x]), int(across[x]) + 2):
                        share = strength * (1 - abs(down[y] - i)) * (1 - abs(across[x] - j))
                        for k in range(int(direction), int(direction) + 2):
                            out[row, i, j, k % N_DIRECTIONS] += share * (1 - abs(direction - k))

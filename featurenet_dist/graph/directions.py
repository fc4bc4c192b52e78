"""Centred points as directions, seen from above their centre.

Directions separate classes better than distances do. But seen from the centre itself, a group that lies there, or
behind another, would have no direction of its own.
"""

import numpy as np

#: In units of the points' spread.
HEIGHT = 0.5


def height_above(points: np.ndarray) -> float:
    return HEIGHT * float(np.sqrt(points.var(axis=0, dtype=np.float64).sum())) or 1.0


def directions(points: np.ndarray, height: float) -> np.ndarray:
    """Unit rows, with one more column."""
    raised = np.column_stack([np.asarray(points, np.float64), np.full(len(points), height)])
    return raised / np.linalg.norm(raised, axis=1, keepdims=True)

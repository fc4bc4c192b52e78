"""Pick links out of a tile of correlations while it is in the cache."""

import numpy as np

from featurenet_dist.graph.shortlist import Shortlists, offer
from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.simd import LANES, above, element, load, lowest_lane, splat


@kernel
def select_links(
    tile: np.ndarray,
    corner: tuple[int, int],
    origin: tuple[int, int],
    tau: np.float32,
    of_rows: Shortlists,
    of_columns: Shortlists,
    strong_ends: np.ndarray,
    strong_values: np.ndarray,
) -> int:
    """Offer each correlation to its row's and its column's shortlist, and list those that reach `tau`; return how many.

    `corner` is the tile's place within its two panels, and `origin` the panels' place among the nodes. Shortlists see
    nothing above `tau`: such a link exists anyway, and a row with K of them then takes no more offers.
    """
    n_rows, n_columns = tile.shape
    on_diagonal = origin[0] + corner[0] == origin[1] + corner[1]
    just_under = splat(np.nextafter(tau, np.float32(-np.inf)))
    count = 0
    for i in range(n_rows):
        row = corner[0] + i
        for j in range(i + 1 if on_diagonal else 0, n_columns, LANES):
            values, column = load(tile, i * n_columns + j), corner[1] + j
            strong = above(values, just_under)
            for_row = above(values, splat(element(of_rows.floors, row)))
            for_columns = above(values, load(of_columns.floors, column))
            found = (strong | for_row | for_columns) & (1 << min(LANES, n_columns - j)) - 1
            while found:
                lane = lowest_lane(found)
                found &= found - 1
                value = element(tile, i * n_columns + j + lane)
                place = np.uint64(count)
                strong_ends[0, place], strong_ends[1, place], strong_values[place] = row, column + lane, value
                count += strong >> lane & 1
                value = min(value, tau)
                if value > element(of_rows.floors, row):
                    offer(of_rows, row, value, origin[1] + column + lane)
                if value > element(of_columns.floors, column + lane):
                    offer(of_columns, column + lane, value, origin[0] + row)
    return count


@kernel
def select_for_columns(tile: np.ndarray, first_index: int, first_column: int, lists: Shortlists) -> None:
    """Offer each row of the tile to the shortlist of each column."""
    n_rows, n_columns = tile.shape
    for i in range(n_rows):
        for j in range(0, n_columns, LANES):
            found = above(load(tile, i * n_columns + j), load(lists.floors, first_column + j))
            found &= (1 << min(LANES, n_columns - j)) - 1
            while found:
                lane = lowest_lane(found)
                found &= found - 1
                offer(lists, first_column + j + lane, element(tile, i * n_columns + j + lane), first_index + i)

"""Second-order walks by rejection sampling (Yang et al. 2019, KnightKing).

A step proposes a neighbour by weight and throws a dart under a ceiling of max(1, 1/q). The proposal stands if the dart
is under its bias. Where 1/p is above the ceiling, the excess is a separate area that can only return, so a small p is
cheap. A step's cost is its cache misses, so a group of walks moves together, one pass over the group for each read.
"""

import numpy as np

from featurenet_dist.kernels.alias import resolve
from featurenet_dist.kernels.jit import kernel
from featurenet_dist.kernels.random import STEP, below, fraction, mix, stream
from featurenet_dist.kernels.simd import element, prefetch

GROUP = 128
WALK_STREAMS = 1
#: Refusals, beyond the node's degree, after which weighing every neighbour is the cheaper way to the same odds.
PATIENCE = 32


@kernel
def fill_walks(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    alias: np.ndarray,
    strength: np.ndarray,
    bitset: np.ndarray,
    starts: np.ndarray,
    return_bias: float,
    outward_bias: float,
    seed: int,
    first_walk: int,
    walks: np.ndarray,
) -> None:
    length, graph = walks.shape[1], (indptr, indices, weights, alias, strength)
    ceiling = max(1.0, outward_bias)
    excess = max(0.0, return_bias - ceiling)
    states, bits = np.empty(GROUP, np.uint64), np.empty(GROUP, np.uint64)
    darts = np.empty(GROUP)
    work = np.zeros((11, GROUP), np.int64)
    rows, filled, previous, current, proposed = work[0], work[1], work[2], work[3], work[4]
    slots, refusals, doubtful, linked = work[5], work[6], work[7], work[8]

    for group_start in range(0, len(walks), GROUP):
        active = min(GROUP, len(walks) - group_start)
        for w in range(active):
            rows[w], filled[w], refusals[w] = group_start + w, 1, 0
            states[w] = stream(seed, WALK_STREAMS, first_walk + rows[w])
            walks[rows[w], 0] = current[w] = starts[(first_walk + rows[w]) % len(starts)]

        # The first step has no previous node, and with p = q = 1 no step minds it.
        unbiased = length if return_bias == 1 and outward_bias == 1 else 2
        for position in range(1, unbiased):
            _propose(graph, current, states, bits, slots, proposed, work[9], active)
            for w in range(active):
                previous[w], current[w], filled[w] = current[w], proposed[w], position + 1
                walks[group_start + w, position] = proposed[w]

        while active and unbiased < length:
            _propose(graph, current, states, bits, slots, proposed, work[9], active)
            n_doubtful = 0
            for w in range(active):
                states[w] += STEP
                darts[w] = fraction(mix(states[w])) * (ceiling + excess * element(strength, 2 * current[w] + 1))
                doubtful[n_doubtful] = w
                n_doubtful += (darts[w] >= min(1.0, outward_bias)) & (darts[w] < ceiling)
            _find_links(indptr, indices, bitset, previous, proposed, doubtful[:n_doubtful], work[9], work[10], linked)

            for w in range(active - 1, -1, -1):
                here, back, there = current[w], previous[w], proposed[w]
                # A dart under both biases is accepted whatever a stale `linked` says.
                bias = 1.0 if linked[w] else outward_bias
                accepted = darts[w] < (return_bias if there == back else bias)
                if darts[w] >= ceiling:
                    slot = _slot(indptr, indices, here, back)
                    share = element(weights, slot) / element(strength, 2 * here)
                    # In a directed graph there may be no way back.
                    there, accepted = back, (darts[w] - ceiling < excess * share) & (element(indices, slot) == back)
                if refusals[w] > PATIENCE and refusals[w] > PATIENCE + indptr[here + 1] - indptr[here]:
                    states[w] += STEP
                    draw = fraction(mix(states[w]))
                    there, accepted = (
                        _weigh_all(indptr, indices, weights, here, back, return_bias, outward_bias, draw),
                        True,
                    )
                # Arithmetic in place of branches, which would be mispredicted on every other dart.
                taken = np.int64(accepted)
                walks[np.uint64(rows[w]), np.uint64(filled[w])] = there
                filled[w] += taken
                previous[w], current[w] = back + taken * (here - back), here + taken * (there - here)
                refusals[w] = (refusals[w] + 1) * (1 - taken)
                if filled[w] == length:
                    active -= 1
                    states[w] = states[active]
                    for field in range(len(work)):
                        work[field, w] = work[field, active]


@kernel(forceinline=True)
def _propose(
    graph: tuple[np.ndarray, ...],
    current: np.ndarray,
    states: np.ndarray,
    bits: np.ndarray,
    slots: np.ndarray,
    proposed: np.ndarray,
    waiting: np.ndarray,
    active: int,
) -> None:
    """Draw a neighbour of each current node, by weight alone: from the alias table, or else by rejection."""
    indptr, indices, weights, alias, strength = graph
    if len(alias):
        for w in range(active):
            _draw_slot(indptr, indices, current, states, bits, slots, w)
            prefetch(alias, 2 * slots[w])
        for w in range(active):
            proposed[w] = resolve(alias, slots[w], element(indices, slots[w]), bits[w])
            prefetch(indptr, proposed[w])
        return
    for w in range(active):
        waiting[w] = w
    while active:
        for w in waiting[:active]:
            _draw_slot(indptr, indices, current, states, bits, slots, w)
            prefetch(weights, slots[w])
        asked, active = active, 0
        for w in waiting[:asked]:
            heaviest = element(strength, 2 * current[w]) * element(strength, 2 * current[w] + 1)
            proposed[w], waiting[active] = element(indices, slots[w]), w
            active += fraction(bits[w] << np.uint64(32)) * heaviest >= element(weights, slots[w])


@kernel(forceinline=True)
def _draw_slot(
    indptr: np.ndarray,
    indices: np.ndarray,
    current: np.ndarray,
    states: np.ndarray,
    bits: np.ndarray,
    slots: np.ndarray,
    w: int,
) -> None:
    """Any link of walk `w`'s node, all alike. The low half of its `bits` is left unused."""
    states[w] += STEP
    bits[w] = mix(states[w])
    start = element(indptr, current[w])
    slots[w] = start + below(bits[w], element(indptr, current[w] + 1) - start)
    prefetch(indices, slots[w])


@kernel(forceinline=True)
def _find_links(
    indptr: np.ndarray,
    indices: np.ndarray,
    bitset: np.ndarray,
    previous: np.ndarray,
    proposed: np.ndarray,
    asking: np.ndarray,
    low: np.ndarray,
    count: np.ndarray,
    linked: np.ndarray,
) -> None:
    """For the walks in `asking`, whether the proposed node neighbours the previous one."""
    if len(bitset):
        for w in asking:
            linked[w] = element(bitset, previous[w] * bitset.shape[1] + (proposed[w] >> 6)) >> (proposed[w] & 63) & 1
        return
    widest = 0
    for i, w in enumerate(asking):
        low[i] = element(indptr, previous[w])
        count[i] = element(indptr, previous[w] + 1) - low[i]
        widest = max(widest, count[i])
    while widest > 1:  # all the binary searches advance together
        for i, w in enumerate(asking):
            half = count[i] >> 1
            low[i] += half * (element(indices, low[i] + half) <= proposed[w])
            count[i] -= half
            prefetch(indices, low[i] + (count[i] >> 1))
        widest -= widest >> 1
    for i, w in enumerate(asking):
        linked[w] = element(indices, low[i]) == proposed[w]


@kernel(forceinline=True)
def _slot(indptr: np.ndarray, indices: np.ndarray, node: int, neighbour: int) -> int:
    """Where the link from `node` to `neighbour` is stored, if there is one."""
    low = element(indptr, node)
    count = element(indptr, node + 1) - low
    while count > 1:
        half = count >> 1
        low += half * (element(indices, low + half) <= neighbour)
        count -= half
    return low


@kernel
def _weigh_all(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    here: int,
    back: int,
    return_bias: float,
    outward_bias: float,
    draw: float,
) -> np.int64:
    """One step by the definition, for a p or q so extreme that nearly every proposal is refused."""
    running = np.empty(indptr[here + 1] - indptr[here])
    total = 0.0
    for i in range(len(running)):
        there = np.int64(indices[indptr[here] + i])
        bias = 1.0 if indices[_slot(indptr, indices, back, there)] == there else outward_bias
        total += weights[indptr[here] + i] * (return_bias if there == back else bias)
        running[i] = total
    chosen = 0
    while chosen < len(running) - 1 and running[chosen] <= draw * total:
        chosen += 1
    return np.int64(indices[indptr[here] + chosen])

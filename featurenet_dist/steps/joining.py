"""A view whose components have the batches' effects taken out. `featurenet_dist.batches` has the method."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from featurenet_dist.batches.codes import batch_codes
from featurenet_dist.batches.matching import match_batches
from featurenet_dist.batches.overlap import joinable_groups
from featurenet_dist.batches.pairs import MAX_NEIGHBOURS, NEIGHBOUR_SHARE
from featurenet_dist.data import Data
from featurenet_dist.errors import InputError
from featurenet_dist.graph.blocks import fetch, reading_bytes
from featurenet_dist.graph.directions import directions, height_above
from featurenet_dist.graph.nearest import nearest
from featurenet_dist.job import Estimate, Job, Work, step
from featurenet_dist.kernels.combine import combine
from featurenet_dist.model import Placer
from featurenet_dist.rows import ArrayRows, Rows
from featurenet_dist.steps.blend import neighbour_means
from featurenet_dist.steps.rules import ViewRule
from featurenet_dist.steps.views import View
from featurenet_dist.values import Value, sketch

MAX_BATCHES = 500
#: The rows that are matched with each other, in all and of one batch. Every other row follows its nearest of them.
MAX_ANCHORS, MAX_BATCH_ANCHORS = 6000, 2000
#: A row follows this many anchors.
FOLLOWED = 3


@dataclass(frozen=True)
class BatchEffect(Value):
    """What is added to the components of one batch's rows: a shift, and a mean of the nearest anchors' moves."""

    name: str
    #: Batches of one group have been joined to each other. It is -1 for a new batch that could not be joined.
    group: int
    shift: np.ndarray
    #: The anchors' components, after the shift.
    anchors: np.ndarray
    moves: np.ndarray
    #: The anchors' median distance from the centre, over all columns.
    usual_distance: float

    def removed_from(self, components: np.ndarray, height: float) -> np.ndarray:
        shifted = components + self.shift
        queries, anchors = ({"points": directions(each, height).astype(np.float32)} for each in (shifted, self.anchors))
        found = nearest(queries, [anchors], min(FOLLOWED + 1, len(self.anchors)), len(self.shift) + 1)
        return shifted + neighbour_means(self.moves, found)


@dataclass(frozen=True, kw_only=True)
class JoinedView(View):
    effects: tuple[BatchEffect, ...]
    shrinking: np.ndarray
    height: float
    #: For each of the rows that are being placed, its entry in `effects`. `for_batches` sets it.
    row_batches: np.ndarray | None = None

    def transform(self, rows: Rows, span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        if self.row_batches is None:
            raise self._needs_batches()
        components, distances = super().transform(rows, span)
        batches = self.row_batches[slice(*span)]
        for batch in np.unique(batches):
            effect, own = self.effects[batch], batches == batch
            components[own] = effect.removed_from(components[own], self.height)
            if effect.group >= 0:  # its effect has been allowed for, and makes no row unfamiliar
                distances[own] /= effect.usual_distance
            else:
                distances[own] /= max(known.usual_distance for known in self.effects if known.group >= 0)
        return combine(components, self.shrinking, dtype=np.float32), distances

    def for_batches(self, rows: Rows, batch: Any) -> "JoinedView":
        """This view, ready for `rows`. A batch that it does not know is joined to the training rows as a whole."""
        if batch is None:
            raise self._needs_batches()
        codes, names = batch_codes(batch, len(rows))
        _check_count(names)
        effects = {effect.name: effect for effect in self.effects}
        for code, name in enumerate(names):
            if name not in effects:
                effects[name] = self._new_effect(rows, np.flatnonzero(codes == code), name)
        entries = np.array([list(effects).index(name) for name in names], np.int32)
        return replace(self, effects=tuple(effects.values()), row_batches=entries[codes])

    @property
    def unjoined(self) -> View:
        return View(**_view_fields(self))

    @property
    def notes(self) -> list[str]:
        """What the user should know of batches that were not joined."""
        groups = np.array([effect.group for effect in self.effects])
        why = "That may be a real difference, which joining would erase, so they were left apart."
        if (groups < 0).any():
            apart = _listed([effect for effect in self.effects if effect.group < 0])
            return [f"The new rows of batch {apart} have too little in common with the training rows. {why}"]
        if groups.any():
            main = np.bincount(groups).argmax()
            apart = _listed([effect for effect in self.effects if effect.group != main])
            return [f"The rows of batch {apart} have too little in common with the other batches. {why}"]
        return []

    def _needs_batches(self) -> InputError:
        return InputError(
            "This model joins batches, so it needs each row's batch: give --batch COLUMN, or batch= in Python. "
            f"It knows {_listed(self.effects)}; any other name is joined as a new batch."
        )

    def _new_effect(self, rows: Rows, members: np.ndarray, name: str) -> BatchEffect:
        own, distances = _project(rows, self, _spread_over(members, MAX_BATCH_ANCHORS))
        study = np.concatenate([effect.anchors + effect.moves for effect in self.effects])
        points, is_new = np.concatenate([study, own]), np.repeat([0, 1], [len(study), len(own)])
        groups = joinable_groups(points, is_new)
        matching = match_batches(points, is_new, groups, self.shrinking)
        group = 0 if groups[0] == groups[1] else -1
        return _effect(name, group, own, distances, matching.shifts[1], matching.moves[len(study) :])


def unstandardized(rule: ViewRule) -> ViewRule:
    """Batches differ most in the quiet columns, so those are not turned up. The matching judges the noise itself."""
    return replace(rule, standardization=0.0, noise_share=0.0)


def joined_views(job: Job, data: Data, view: View) -> tuple[View, View]:
    """The view that the model keeps, and the one that knows the training rows' batches."""
    if not data.remove_batch:
        return view, view
    joined = job.step(join_batches, data.rows, view, *batch_codes(data.batch, len(data.rows)))
    return joined, joined.for_batches(data.rows, data.batch)


def joined_placer(job: Job, data: Data, placer: Placer) -> Placer:
    """The `placer` of a fit on some of the rows, ready for all of them."""
    if not data.remove_batch:
        return placer
    return job.step(assign_batches, data.rows, placer, *batch_codes(data.batch, len(data.rows)))


@step(version=1)
def assign_batches(work: Work, rows: Rows, placer: Placer, codes: np.ndarray, names: list[str]) -> Placer:
    return placer.for_batches(rows, np.array(names, object)[codes])


@assign_batches.estimated_by
def _(rows: Rows, placer: Placer, codes: np.ndarray, names: list[str]) -> Estimate[Placer]:
    _check_count(names)
    return Estimate(placer, memory=40 * len(rows))


@step(version=1)
def join_batches(work: Work, rows: Rows, view: View, codes: np.ndarray, names: list[str]) -> JoinedView:
    quota = _quota(np.bincount(codes))
    anchors = np.sort(
        np.concatenate([_spread_over(np.flatnonzero(codes == code), quota) for code in range(len(names))])
    )
    points, distances = _project(rows, view, anchors)
    batches = codes[anchors]
    groups = joinable_groups(points, batches)
    shifts, moves, shrinking = match_batches(points, batches, groups)
    effects = []
    for code, name in enumerate(names):
        own = batches == code
        effects.append(_effect(name, int(groups[code]), points[own], distances[own], shifts[code], moves[own]))
    return _joined(view, tuple(effects), shrinking.astype(np.float32), height_above(points))


@join_batches.estimated_by
def _(rows: Rows, view: View, codes: np.ndarray, names: list[str]) -> Estimate[JoinedView]:
    _check_count(names)
    sizes, width = np.bincount(codes), view.n_components
    if len(names) > 1 and sizes.max() == 1:
        raise InputError("Every row has a batch of its own, so there is nothing to join. Is this a column of names?")
    counts = np.minimum(sizes, _quota(sizes))
    effects = tuple(
        BatchEffect(name, 0, sketch(width), sketch(count, width), sketch(count, width), 1)
        for name, count in zip(names, counts, strict=True)
    )
    n = int(counts.sum())
    chosen = n * np.clip(NEIGHBOUR_SHARE * counts, 1, MAX_NEIGHBOURS).sum()
    matching = 120 * n * width + chosen * max(60, 4 * width) + 32 * len(names) * width**2
    memory = 9 * len(rows) + max(matching, reading_bytes(rows) + view.scaling.block_bytes(rows, n))
    return Estimate(_joined(view, effects, sketch(width, width), 1), memory, seconds=chosen * 2e-6)


def _check_count(names: list[str]) -> None:
    if len(names) > MAX_BATCHES:
        raise InputError(f"There are {len(names)} batches, and at most {MAX_BATCHES} can be joined. Merge some.")


def _quota(sizes: np.ndarray) -> int:
    """The most anchors from one batch. What small batches leave of their share goes to the large ones."""
    quotas = np.arange(1, MAX_BATCH_ANCHORS + 1)
    return int(quotas[np.minimum(sizes[:, None], quotas).sum(axis=0) <= MAX_ANCHORS][-1])


def _spread_over(members: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(members)[:count])


def _project(rows: Rows, view: View, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `wanted` rows' components and distances, with the batches' effects still in them."""
    parts = [View.transform(view, ArrayRows(group), (0, group.shape[0])) for group in fetch(rows, wanted)]
    components, distances = map(np.concatenate, zip(*parts, strict=True))
    return components.astype(np.float64), distances


def _effect(
    name: str, group: int, points: np.ndarray, distances: np.ndarray, shift: np.ndarray, moves: np.ndarray
) -> BatchEffect:
    anchors = (points + shift).astype(np.float32)
    return BatchEffect(name, group, shift, anchors, moves.astype(np.float32), float(np.median(distances)) or 1.0)


def _joined(view: View, effects: tuple[BatchEffect, ...], shrinking: np.ndarray, height: float) -> JoinedView:
    return JoinedView(**_view_fields(view), effects=effects, shrinking=shrinking, height=height)


def _view_fields(view: View) -> dict[str, Any]:
    return {field.name: getattr(view, field.name) for field in fields(View) if field.init}


def _listed(effects: Any) -> str:
    return ", ".join(repr(effect.name) for effect in effects[:8]) + (", …" if len(effects) > 8 else "")

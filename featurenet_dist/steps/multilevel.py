"""node2vec on a large graph, from coarse to fine, so that nearly all of the work is in tasks that stand alone.

A contracted graph is walked and trained first, which fixes the layout of the whole. Each region is then walked and
trained at full detail, in a graph where the rest of the world stays contracted. Smoothing goes by regions too.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from featurenet_dist.engines.threads import ThreadEngine, serial_blas
from featurenet_dist.graph.coarsening import coarsened, contracted, merged, regions, strongest_neighbours, walkable
from featurenet_dist.graph.graph import Graph, graph_part, part_rows
from featurenet_dist.graph.panels import unit_rows
from featurenet_dist.graph.smoothing import smoothed
from featurenet_dist.job import Estimate, Job, Work, keep_part, step, with_sizes
from featurenet_dist.kernels.simd import padded
from featurenet_dist.rows import Block
from featurenet_dist.settings import Settings
from featurenet_dist.skipgram.native import NOISE_POWER, Schedule, SkipGram
from featurenet_dist.steps.blend import joint_axes, spread
from featurenet_dist.steps.node2vec import TOKENS_PER_SHARD, Training, Vectors, node2vec
from featurenet_dist.steps.rules import GRAPH_WEIGHTS
from featurenet_dist.steps.smoothing import START_GRAPH_WEIGHT, START_SPREAD, smooth
from featurenet_dist.steps.views import Components
from featurenet_dist.tasks import Arrays, spans
from featurenet_dist.values import Parts, Value, sketch, sketch_csr
from featurenet_dist.walks import walk_tables

#: Graphs with more nodes than this are trained from coarse to fine. One that has little weight in the features can bear
#: noisier vectors, so its limit falls as far as this share.
MAX_WHOLE, LIGHT_SHARE = 100_000, 0.25
MAX_SUPERNODES, REGION_NODES = 12_000, 16_000
#: The share of the walks that the supernodes take. The regions start near their answer, so their share falls from that
#: to the second as the graph grows.
COARSE_WALK_SHARE, LEAST_WALK_SHARE = 0.5, 0.1
#: Steps of smoothing after which the regions learn where each other's nodes have moved.
STEPS_PER_ROUND = 15
#: The nodes, from all regions, that a region draws its negative samples from in a round.
NEGATIVE_NODES = 16_000


def graph_vectors(
    job: Job, graph: Graph, points: Components, settings: Settings, dimensions: int, smoothing: int
) -> Vectors:
    """Each node's skip-gram vector, smoothed over the graph if `smoothing` asks for any steps."""
    d = settings.n_components
    if settings.graph_weight == 0:  # the blend would multiply them by zero
        job.on_graph(graph, settings)
        return job.step(zero_vectors, graph.shape[0], dimensions)
    if not trains_by_regions(graph, settings):
        vectors = node2vec(job, graph, settings, dimensions, points)
        return job.step(smooth, vectors, graph, points, smoothing, d) if smoothing else vectors
    job.on_graph(graph, settings)
    training = Training.of(settings, graph.shape[0], dimensions)
    coarse = job.step(coarsen, graph, points)
    layout = job.step(lay_out_supernodes, coarse, training, d if smoothing else None)
    pieces = job.step(cut_into_regions, graph, points, coarse, layout)
    share = max(LEAST_WALK_SHARE, COARSE_WALK_SHARE * _most_whole(settings) / graph.shape[0])
    vectors = job.step(train_regions, pieces, coarse, layout, training, share)
    return job.step(smooth_regions, pieces, vectors, smoothing) if smoothing else vectors


@step(version=1)
def zero_vectors(work: Work, n_nodes: int, dimensions: int) -> Vectors:
    return Vectors(np.zeros((n_nodes, dimensions), np.float32))


@zero_vectors.estimated_by
def _(n_nodes: int, dimensions: int) -> Estimate[Vectors]:
    return Estimate(Vectors(sketch(n_nodes, dimensions)), memory=10**5)


def trains_by_regions(graph: Graph, settings: Settings) -> bool:
    is_default = settings.recipe == "auto" and settings.metric != "precomputed"
    return is_default and settings.trainer == "native" and graph.shape[0] > _most_whole(settings)


def _most_whole(settings: Settings) -> float:
    weight = 1 if settings.graph_weight is None else settings.graph_weight / GRAPH_WEIGHTS[0]
    return MAX_WHOLE * min(max(weight, LIGHT_SHARE), 1)


@dataclass(frozen=True)
class CoarseGraph(Value):
    links: sp.csr_array
    #: Each node's supernode.
    supernodes: np.ndarray
    #: Each supernode's number of nodes, and their mean components.
    sizes: np.ndarray
    components: np.ndarray


@step(version=2)
def coarsen(work: Work, graph: Graph, points: Components) -> CoarseGraph:
    panels = range(graph.parts.count)
    first = merged(np.concatenate(work.engine.map(partial(_strongest, graph), panels, "Coarsening")))
    sizes = np.bincount(first)
    links, later = coarsened(_contracted_graph(work, graph, first), sizes, MAX_SUPERNODES)
    supernodes = later[first]
    sizes = np.bincount(supernodes)
    sums = work.engine.map(partial(_component_sums, graph, points, supernodes), panels, "Coarsening")
    return CoarseGraph(walkable(links), supernodes, sizes, (sum(sums) / sizes[:, None]).astype(np.float32))


@coarsen.estimated_by
def _(graph: Graph, points: Components) -> Estimate[CoarseGraph]:
    n, m, width = graph.shape[0], MAX_SUPERNODES, points.shape[1]
    result = CoarseGraph(sketch_csr((m, m), 100 * m), sketch(n), sketch(m, dtype=np.int64), sketch(m, width))
    panel = graph.parts.nbytes / graph.parts.count
    memory = max(14 * graph.nnz, 4 * m * width * (graph.parts.count + 4)) + 50 * n
    return Estimate(result, memory, 3 * panel, read_per_task=panel, seconds=graph.nnz / 1e7)


def _strongest(graph: Graph, number: int) -> np.ndarray:
    start = int(graph.parts.bounds("ends")[number])
    return strongest_neighbours(graph.panel(number), start, np.ones(graph.shape[0], np.float32))


def _component_sums(graph: Graph, points: Components, supernodes: np.ndarray, number: int) -> np.ndarray:
    assert graph.nodes is not None
    start, stop = graph.parts.bounds("ends")[number : number + 2]
    return _sums(points.of_rows(graph.nodes.rows[start:stop]), supernodes[start:stop], int(supernodes.max()) + 1)


def _contracted_graph(work: Work, graph: Graph, supernodes: np.ndarray) -> sp.csr_array:
    contract = partial(_contracted_panel, graph, supernodes)
    owners, rows = zip(*work.engine.map(contract, range(graph.parts.count), "Coarsening"), strict=True)
    rows = sp.vstack(rows, format="csr")  # frees the pieces
    return _sums(rows, np.concatenate(owners), rows.shape[1])


def _contracted_panel(graph: Graph, supernodes: np.ndarray, number: int) -> tuple[np.ndarray, sp.csr_array]:
    """The supernodes that the panel's nodes belong to, and what it adds to their rows."""
    start, stop = graph.parts.bounds("ends")[number : number + 2]
    links = contracted(graph.panel(number), supernodes[start:stop], supernodes, int(supernodes.max()) + 1)
    owners = np.unique(supernodes[start:stop])
    return owners, links[owners]


@dataclass(frozen=True)
class CoarseLayout(Value):
    #: Skip-gram's input and output vectors, shape (2, supernodes, dimensions).
    weights: np.ndarray
    regions: np.ndarray
    #: If smoothing follows, it starts from `components @ from_linear + vectors @ from_graph`.
    from_linear: np.ndarray | None = None
    from_graph: np.ndarray | None = None

    @property
    def width(self) -> int:
        return self.weights.shape[2] if self.from_graph is None else self.from_graph.shape[1]


@step(version=4)
def lay_out_supernodes(work: Work, coarse: CoarseGraph, training: Training, d: int | None) -> CoarseLayout:
    """With `d`, it also finds the axes of the layout from which smoothing starts."""
    m = len(coarse.sizes)
    start = unit_rows(coarse.components[:, : training.dimensions])[None]
    weights = _trained(coarse.links, m, _with_share(training, m, COARSE_WALK_SHARE), work.threads, start)
    from_linear, from_graph, _ = joint_axes(coarse.components, weights[0], START_GRAPH_WEIGHT, d or training.dimensions)
    positions = coarse.components @ from_linear + weights[0] @ from_graph
    region_of = regions(positions, coarse.sizes, REGION_NODES)
    return CoarseLayout(weights, region_of, from_linear, from_graph) if d else CoarseLayout(weights, region_of)


@lay_out_supernodes.estimated_by
def _(coarse: CoarseGraph, training: Training, d: int | None) -> Estimate[CoarseLayout]:
    (m, width), dimensions = coarse.components.shape, training.dimensions
    axes = (sketch(width, d), sketch(dimensions, d)) if d else ()
    tokens = len(_with_share(training, m, COARSE_WALK_SHARE).walks) * training.walks.walker.length
    result = CoarseLayout(sketch(2, m, dimensions), sketch(m), *axes)
    return Estimate(result, _training_bytes(m, 100 * m, training), seconds=tokens * (dimensions + 8) / 2e8)


@dataclass(frozen=True)
class RegionPieces(Value):
    """Part `number` of `pieces[region]` has the nodes of that region from the graph's panel `number`."""

    pieces: tuple[Parts, ...]

    def region(self, number: int, n_nodes: int) -> tuple[np.ndarray, np.ndarray, sp.csr_array]:
        """A region's nodes, what their components add to their positions, and their rows of the graph."""
        pieces = list(self.pieces[number])
        nodes, linear = (np.concatenate([piece[name] for piece in pieces]) for name in ("nodes", "linear"))
        return nodes, linear, sp.vstack([part_rows(piece, n_nodes) for piece in pieces], format="csr")


@step(version=1)
def cut_into_regions(
    work: Work, graph: Graph, points: Components, coarse: CoarseGraph, layout: CoarseLayout
) -> RegionPieces:
    pieces = [work.parts(f"region-{region}") for region in range(layout.regions.max() + 1)]
    cut = partial(_cut_panel, graph, points, layout.regions[coarse.supernodes], layout.from_linear, pieces)
    sizes = work.engine.map(cut, range(graph.parts.count), "Cutting the graph")
    return RegionPieces(tuple(with_sizes(parts, found) for parts, *found in zip(pieces, *sizes, strict=True)))


@cut_into_regions.estimated_by
def _(graph: Graph, points: Components, coarse: CoarseGraph, layout: CoarseLayout) -> Estimate[RegionPieces]:
    n, count = graph.shape[0], -(-graph.shape[0] // REGION_NODES)
    nbytes = graph.parts.nbytes + n * (4 * layout.width + 8)
    pieces = tuple(Parts.sketch(nbytes / count, graph.parts.count, indices=graph.nnz // count) for _ in range(count))
    per_task = (2 * nbytes + 12 * n * points.shape[1]) / graph.parts.count
    return Estimate(RegionPieces(pieces), memory_per_task=per_task, read_per_task=per_task, seconds=graph.nnz / 3e7)


def _cut_panel(
    graph: Graph,
    points: Components,
    region_of: np.ndarray,
    from_linear: np.ndarray | None,
    pieces: list[Parts],
    number: int,
) -> list[dict[str, tuple[int, int]]]:
    assert graph.nodes is not None
    start, stop = graph.parts.bounds("ends")[number : number + 2]
    links, linear = graph.panel(number), np.zeros((stop - start, 0), np.float32)
    if from_linear is not None:
        linear = points.of_rows(graph.nodes.rows[start:stop]) @ from_linear.astype(np.float32)

    def piece(region: int, _: int) -> Arrays:
        own = np.flatnonzero(region_of[start:stop] == region)
        return {**graph_part(links[own]), "nodes": start + own, "linear": linear[own]}

    return [keep_part(parts, partial(piece, region), number) for region, parts in enumerate(pieces)]


@step(version=3)
def train_regions(
    work: Work, cut: RegionPieces, coarse: CoarseGraph, layout: CoarseLayout, training: Training, share: float
) -> Vectors:
    train = partial(_train_region, cut, coarse.supernodes, layout, training, share)
    parts = work.fill("scratch/vectors", train, range(len(cut.pieces)), "Walking and training", on_actors=True)
    return _in_node_order(parts, layout.width)


def _in_node_order(parts: Parts, d: int) -> Vectors:
    table = np.empty((sum(parts.lengths["nodes"]), d), np.float32)
    for part in parts:
        table[part["nodes"]] = part["vectors"]
    return Vectors(table)


@train_regions.estimated_by
def _(
    cut: RegionPieces, coarse: CoarseGraph, layout: CoarseLayout, training: Training, share: float
) -> Estimate[Vectors]:
    n, table = len(coarse.supernodes), sketch(len(coarse.supernodes), layout.width)
    links = 2 * sum(cut.pieces[0].lengths["indices"])
    tokens = len(_with_share(training, n, share).walks) * training.walks.walker.length
    return Estimate(
        Vectors(table),
        memory_per_task=_training_bytes(REGION_NODES + MAX_SUPERNODES, links, training) + 4 * links + 8 * n,
        scratch=table.nbytes + 8 * n,
        seconds=tokens * (training.dimensions + 8) / 2e8,
    )


def _train_region(
    cut: RegionPieces, supernode_of: np.ndarray, layout: CoarseLayout, training: Training, share: float, region: int
) -> Arrays:
    nodes, linear, own_links = cut.region(region, len(supernode_of))
    # The region's nodes come first. Any other node is stood for by its supernode.
    n, outside = len(nodes), np.flatnonzero(layout.regions != region)
    place = (n + np.searchsorted(outside, np.arange(len(layout.regions)))).astype(np.int32)[supernode_of]
    place[nodes] = np.arange(n)
    inner = contracted(own_links, place[nodes], place, n + len(outside))[:n]
    back = sp.hstack([inner[:, n:].T.tocsr(), sp.csr_array((len(outside), len(outside)), dtype=np.float32)])
    links = walkable(sp.vstack([inner, back], format="csr"))

    supernodes = np.r_[supernode_of[nodes], outside]
    masses = np.r_[np.ones(n), np.bincount(supernode_of)[outside]]
    with serial_blas():
        own = _with_share(training, n, share, seed=training.walks.walker.seed + 1 + region)
        vectors = _trained(links, n, own, 1, layout.weights[:, supernodes], masses)[0, :n]
        if layout.from_graph is not None:
            vectors = linear + vectors @ layout.from_graph
    return {"nodes": nodes, "vectors": vectors.astype(np.float32)}


@step(version=1)
def smooth_regions(work: Work, cut: RegionPieces, vectors: Vectors, steps: int) -> Vectors:
    """In each round, a region's nodes move among the other regions' nodes, which hold still."""
    vectors = Vectors(
        vectors.table * np.float32(START_SPREAD / spread(vectors.table[:: 1 + len(vectors.table) // 2**16]))
    )
    for span in spans(steps, STEPS_PER_ROUND):
        move = partial(_smooth_region, cut, vectors.table, steps, span)
        parts = work.fill(f"scratch/vectors-{span[0]}", move, range(len(cut.pieces)), "Smoothing")
        vectors = _in_node_order(parts, vectors.table.shape[1])
    return vectors


@smooth_regions.estimated_by
def _(cut: RegionPieces, vectors: Vectors, steps: int) -> Estimate[Vectors]:
    (n, d), links = vectors.table.shape, 2 * sum(cut.pieces[0].lengths["indices"])
    per_task = 32 * links + 4 * REGION_NODES * 12 * padded(d) + 6 * n
    return Estimate(Vectors(sketch(n, d)), 4 * n * d, per_task, scratch=2 * n * (4 * d + 8), seconds=n * steps * 4e-7)


def _smooth_region(cut: RegionPieces, table: np.ndarray, steps: int, span: tuple[int, int], region: int) -> Arrays:
    nodes, _, links = cut.region(region, len(table))
    negatives = np.random.default_rng([span[0], region]).integers(len(table), size=NEGATIVE_NODES)
    is_halo = np.zeros(len(table), bool)
    is_halo[links.indices] = is_halo[negatives] = True
    is_halo[nodes] = False
    present = np.r_[nodes, np.flatnonzero(is_halo)]
    place = np.empty(len(table), np.int32)
    place[present] = np.arange(len(present))
    links = sp.csr_array((links.data, place[links.indices], links.indptr), shape=(len(nodes), len(present)))
    moved = smoothed(table[present], links, steps, 1, population=place[negatives], n_moving=len(nodes), span=span)
    return {"nodes": nodes, "vectors": np.ascontiguousarray(moved[: len(nodes)])}


def _sums(values: Block, groups: np.ndarray, n_groups: int) -> Block:
    places = groups, np.arange(len(groups), dtype=np.int32)
    return sp.csr_array((np.ones(len(groups), np.float32), places), shape=(n_groups, len(groups))) @ values


def _with_share(training: Training, n_nodes: int, share: float, seed: int | None = None) -> Training:
    walks = replace(training.walks, n_nodes=n_nodes, per_node=int(np.ceil(share * training.walks.per_node)))
    if seed is not None:
        walks = replace(walks, walker=replace(walks.walker, seed=seed % 2**32))
    return replace(training, walks=walks)


def _trained(
    links: sp.csr_array,
    n_starts: int,
    training: Training,
    threads: int,
    start: np.ndarray,
    masses: np.ndarray | None = None,
) -> np.ndarray:
    """Skip-gram's two tables, after walks from the first `n_starts` nodes. Negatives are drawn by the `masses`."""
    walks, d = training.walks, training.dimensions
    starts = np.random.default_rng(walks.walker.seed).permutation(n_starts).astype(np.int32)
    tables = {**walk_tables(links, threads), "starts": starts}
    visits = tables["strength"][:, 0] if masses is None else masses
    model = SkipGram(
        visits,
        d=d,
        window=training.window,
        walk_length=walks.walker.length,
        total_walks=training.epochs * len(walks),
        seed=walks.walker.seed,
        threads=threads,
        negative=training.negative,
        ns_exponent=training.ns_exponent / NOISE_POWER,  # by default, in proportion
        layout=training.layout,
    )
    model.weights[:, :, : start.shape[2]] = start
    per_round = Schedule.for_graph(links.shape[0], walks.walker.length).walks_per_round
    shards = spans(len(walks), per_round * max(1, TOKENS_PER_SHARD // walks.walker.length // per_round))
    for shard in ThreadEngine(threads).stream(walks.walker, lambda _: tables, shards * training.epochs):
        model.train(shard)
    return model.weights[:, :, :d].copy()


def _training_bytes(n_nodes: int, n_links: int, training: Training) -> float:
    return 24 * n_links + n_nodes * (56 * padded(training.dimensions) + 100) + 12e6

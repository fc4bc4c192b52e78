"""Steps, and the job that runs each one unless its result is already there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import numpy as np

from featurenet_dist.engines.threads import ThreadEngine, serial_blas
from featurenet_dist.graph.blocks import stack
from featurenet_dist.rows import Block
from featurenet_dist.tasks import Arrays, Engine, Item, MemoryWorkspace, Workspace
from featurenet_dist.values import Parts, Value, fingerprint, load_value, parts_of, save_value, with_key

P = ParamSpec("P")
V = TypeVar("V", bound=Value)

ROWS_READ_ALONE = 2**18


@dataclass(frozen=True)
class Estimate(Generic[V]):
    """What a step will need, in bytes and in seconds of one core."""

    #: Its result, with `sketch` and `Parts.sketch` for the contents. Later steps are estimated from it.
    result: V
    #: Held besides the result while the step runs: once, and by each task that runs at the same time.
    memory: float = 0
    memory_per_task: float = 0
    #: What a task holds besides if parts are on disk, since it then has its own copy of those that it reads or makes.
    read_per_task: float = 0
    #: Tasks that could run at once.
    tasks: int = 2**31
    #: Parts that last only as long as the step. Like the result's parts, they can go to disk.
    scratch: float = 0
    seconds: float = 0


class Step(Generic[P, V]):
    """A pure function of its arguments, with an estimate of what it needs. `step` makes one."""

    estimate: Callable[P, Estimate[V]]

    def __init__(self, function: Callable[Concatenate["Work", P], V], version: int) -> None:
        self.function, self.name, self.version = function, function.__name__, version
        self.__doc__ = function.__doc__

    def estimated_by(self, estimate: Callable[P, Estimate[V]]) -> Callable[P, Estimate[V]]:
        """Decorates a function that takes the step's arguments, or sketches of them, and does next to no work."""
        self.estimate = estimate
        return estimate

    def key(self, *arguments: P.args, **named: P.kwargs) -> str:
        return f"{self.name}-{fingerprint(self.version, arguments, named)}"


def step(version: int) -> Callable[[Callable[Concatenate["Work", P], V]], Step[P, V]]:
    """Make a step of a function. Raise `version` with each change to what it returns, so that runs redo it."""
    return lambda function: Step(function, version)


@dataclass
class Job:
    """Where steps run, and where their results are kept: in a run's `workspace`, or else in memory."""

    engine: Engine
    workspace: Workspace | None = None
    #: Called with the graph and the resolved settings, between linking and walking.
    on_graph: Callable[..., None] = lambda graph, settings: None
    #: Each step's latest result. Fits that share these, as a search's do, redo only what differs.
    latest: dict[str, Any] = field(default_factory=dict)
    #: The key of every result that the job has used, which are the ones that a run keeps.
    used: set[str] = field(default_factory=set)

    def step(self, step: Step[P, V], *arguments: P.args, **named: P.kwargs) -> V:
        key = step.key(*arguments, **named)
        value = self.cached(step, key)
        if value is None:
            self.latest.pop(step.name, None)
            value = with_key(self._compute(step, Work(self, key), *arguments, **named), key)
            if self.workspace is not None:
                save_value(self.workspace, f"{key}/value", value)
                self.workspace.drop(f"{key}/scratch")
        self.latest[step.name] = value
        self.used.add(key)
        return value

    def cached(self, step: Step[..., V], key: str) -> V | None:
        """The step's result under `key`, if all of it is there and undamaged."""
        if step.name in self.latest and self.latest[step.name].key == key:
            return self.latest[step.name]
        if self.workspace is None or not self.workspace.has(f"{key}/value"):
            return None
        value = load_value(self.workspace, f"{key}/value")
        is_whole = all(parts.has(number) for parts in parts_of(value) for number in range(parts.count))
        return value if is_whole else None

    def _compute(self, step: Step[..., V], work: "Work", *arguments: Any, **named: Any) -> V:
        with serial_blas():
            return step.function(work, *arguments, **named)


@dataclass(frozen=True)
class Work:
    """What a running step has: the engine, and a folder of its own, in which a part that exists is the right one."""

    job: Job
    key: str

    @property
    def engine(self) -> Engine:
        return self.job.engine

    @property
    def threads(self) -> int:
        return self.job.engine.threads

    def parts(self, name: str) -> Parts:
        """A place for parts. Those under `scratch/` are dropped when the step ends."""
        workspace = MemoryWorkspace() if self.job.workspace is None else self.job.workspace
        return Parts(workspace, f"{self.key}/{name}")

    def fill(
        self,
        name: str | Parts,
        make: Callable[[Item], Arrays],
        items: Sequence[Item],
        label: str,
        here: bool = False,
        on_actors: bool = False,
    ) -> Parts:
        """Keep `make(item)` for each item that an earlier attempt has not left.

        Any node may take the tasks, unless they run `here`: on this process's threads, beside the arrays that it holds.
        Tasks that walk go `on_actors`.
        """
        parts = self.parts(name) if isinstance(name, str) else name
        engine = ThreadEngine(self.threads) if here else self.engine
        run = engine.map_on_actors if on_actors else engine.map
        return with_sizes(parts, run(partial(keep_part, parts, make), items, label))

    def take(self, read: Callable[[np.ndarray], Block], wanted: np.ndarray) -> Block:
        """`read(wanted)` for a sample. One from very many rows touches all their chunks, so tasks share that."""
        if wanted[-1] < ROWS_READ_ALONE:
            return read(wanted)
        pieces = np.array_split(wanted, min(len(wanted), 4 * self.engine.workers))
        return stack(self.engine.map(read, pieces, "Sampling rows"))

    def keep(self, name: str, arrays: Arrays) -> Parts:
        """A single part."""
        return self.fill(name, lambda _: arrays, [0], "Storing", here=True)


def keep_part(parts: Parts, make: Callable[[Item], Arrays], item: Item) -> dict[str, tuple[int, int]]:
    """Make a part if it is missing, and return the length and the bytes of each of its arrays."""
    if parts.has(item):
        arrays = parts[item]
    else:
        arrays = make(item)
        parts.put(item, arrays)
    return {name: (len(array) if array.ndim else 1, array.nbytes) for name, array in arrays.items()}


def with_sizes(parts: Parts, sizes: Sequence[dict[str, tuple[int, int]]]) -> Parts:
    """`parts`, once `keep_part` has returned these `sizes` for them."""
    names = [name for name in sizes[0] if all(name in size for size in sizes)]
    lengths = {name: tuple(size[name][0] for size in sizes) for name in names}
    nbytes = sum(nbytes for size in sizes for _, nbytes in size.values())
    return replace(parts, count=len(sizes), nbytes=nbytes, lengths=lengths)

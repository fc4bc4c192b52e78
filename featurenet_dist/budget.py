"""The bound that `--memory` puts on a whole command, and what is left of it as the command goes on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import psutil

from featurenet_dist.errors import BudgetError
from featurenet_dist.resources import usable_memory
from featurenet_dist.settings import format_size, size_flag

#: What a process holds before a command starts, and a kernel or library that a later step may still load.
UNCOUNTED_BYTES = 60 * 10**6
#: Asking the system for its figures would take longer than so small a step.
NEGLIGIBLE_BYTES = 30 * 10**6


class _Bound(NamedTuple):
    size: int
    #: What the process held when the bound began, which is not the command's.
    held_before: int


_bound: ContextVar[_Bound | None] = ContextVar("memory bound", default=None)


@contextmanager
def memory_bound(size: int | None) -> Iterator[None]:
    token = _bound.set(_Bound(size, _held_bytes()) if size else None)
    try:
        yield
    finally:
        _bound.reset(token)


def bound_in_force() -> int | None:
    return bound.size if (bound := _bound.get()) else None


def spent_memory() -> int:
    """Bytes that the command has taken so far, or zero if it has no bound."""
    return _held_bytes() - bound.held_before if (bound := _bound.get()) else 0


def spare_memory() -> int:
    """Bytes that this process may still take."""
    return max(0, _unspent())


def require_memory(needed: float, job: str, remedy: str = "Use fewer rows.", allowed: int | None = None) -> None:
    """Refuse a step before it starts, unless its bytes are spare and within `allowed`."""
    spare = spare_memory()
    if needed > (most := min(allowed or spare, spare)):
        if bound := bound_in_force():
            remedy = f"Raise --memory to {size_flag(bound + needed - _unspent() + UNCOUNTED_BYTES / 2)}."
        raise BudgetError(f"{job} needs about {format_size(needed)}, and {format_size(most)} may be used. {remedy}")


def workers_within(wanted: int, bytes_each: float, job: str, bytes_shared: float = 0) -> int:
    """As many of the `wanted` workers as fit."""
    if bytes_shared + wanted * bytes_each <= NEGLIGIBLE_BYTES:
        return wanted
    require_memory(bytes_shared + bytes_each, job)
    return max(1, min(wanted, int((spare_memory() - bytes_shared) // bytes_each)))


def _unspent() -> int:
    bound = bound_in_force()
    return bound - UNCOUNTED_BYTES - spent_memory() if bound else usable_memory() - _held_bytes()


def _held_bytes() -> int:
    """Without the pages of files, which the system can drop."""
    usage = psutil.Process().memory_info()
    return int(usage.rss - getattr(usage, "shared", 0))

"""Show on Ray's dashboard what each trial is doing.

Tune reuses an actor for many trials, and Ray fixes an actor's name when it starts. A task can have any name, so each
trial gets a task of its own, which does nothing but run for as long as its text is true.
"""

import asyncio
from collections import defaultdict
from itertools import count
from typing import Any

import ray


class FeatureNetBoard:
    def __init__(self) -> None:
        self._ended: dict[int, asyncio.Event] = defaultdict(asyncio.Event)

    async def show(self, ticket: int) -> None:
        await self._ended[ticket].wait()
        del self._ended[ticket]

    async def end(self, ticket: int) -> None:
        self._ended[ticket].set()


class Notices:
    """One running task for each key, named by its text."""

    def __init__(self) -> None:
        self._board: Any = ray.remote(FeatureNetBoard).options(num_cpus=0).remote()  # it only waits
        self._tickets: dict[str, int] = {}
        self._numbers = count()

    def show(self, key: str, text: str) -> None:
        self.end(key)
        self._tickets[key] = next(self._numbers)
        self._board.show.options(name=text).remote(self._tickets[key])

    def end(self, key: str) -> None:
        if key in self._tickets:
            self._board.end.options(enable_task_events=False).remote(self._tickets.pop(key))

    def close(self) -> None:
        """The actor ends by itself, once its last task has and nothing refers to it."""
        for key in list(self._tickets):
            self.end(key)
        del self._board

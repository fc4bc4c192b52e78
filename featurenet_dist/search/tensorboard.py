"""TensorBoard's record of a search. Tune's own logger writes to a temporary folder, and copies it only now and then."""

import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

TENSORBOARD = "tensorboard"
#: Starts the name of a trial's run until the trial ends.
RUNNING = "running "


class TrialEvents:
    """A run whose curve grows while the trial does, and is then replaced by one of its best settings and scores."""

    def __init__(self, search: Path, name: str, params: Mapping[str, Any]) -> None:
        self._running, self._finished = (search / TENSORBOARD / f"{prefix}{name}" for prefix in (RUNNING, ""))
        self._writer, self._step = _open(self._running, params), 0

    def add(self, figures: Mapping[str, float]) -> None:
        _write(self._writer, figures, self._step)
        self._step += 1

    def finish(self, params: Mapping[str, Any] | None, figures: Mapping[str, float]) -> None:
        self._writer.close()
        shutil.rmtree(self._running, ignore_errors=True)
        if params is not None:
            writer = _open(self._finished, params)
            _write(writer, figures, 0)
            writer.close()


def forget_running(search: Path) -> None:
    """Those that an interrupted search left."""
    for folder in (search / TENSORBOARD).glob(f"{RUNNING}*"):
        shutil.rmtree(folder, ignore_errors=True)


def _open(folder: Path, params: Mapping[str, Any]) -> Any:
    # The plain events writer, since `SummaryWriter` starts a thread and a queue for every trial.
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.summary import hparams

    folder.mkdir(parents=True, exist_ok=True)
    writer = EventsWriter(str(folder / "events"))
    _, session_start, _ = hparams(dict(params), {})  # without a list of columns, TensorBoard shows all that it finds
    writer.write_event(Event(summary=session_start, wall_time=time.time()))
    writer.flush()
    return writer


def _write(writer: Any, figures: Mapping[str, float], step: int) -> None:
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.summary import scalar

    for name, value in figures.items():
        writer.write_event(Event(summary=scalar(name, value), step=step, wall_time=time.time()))
    writer.flush()

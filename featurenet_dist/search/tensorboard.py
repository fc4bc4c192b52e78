"""TensorBoard's record of a search: for each trial, its best settings and their scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

TENSORBOARD = "tensorboard"


def write_trial(search: Path, name: str, params: Mapping[str, Any], metrics: Mapping[str, float]) -> None:
    # The plain events writer, since `SummaryWriter` starts a thread and a queue for every trial.
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.summary import hparams, scalar

    folder = search / TENSORBOARD / name
    folder.mkdir(parents=True, exist_ok=True)
    writer = EventsWriter(str(folder / "events"))
    for summary in (*hparams(dict(params), dict(metrics)), *(scalar(*metric) for metric in metrics.items())):
        writer.write_event(Event(summary=summary, wall_time=folder.stat().st_mtime))
    writer.close()

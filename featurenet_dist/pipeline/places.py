"""Where a job's tasks run, where they keep their results, and how they come by the rows."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from featurenet_dist.dask_collections import can_be_sliced, is_collection, staged_collection
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.errors import InputError
from featurenet_dist.job import Job, Work
from featurenet_dist.rows import Rows, as_rows
from featurenet_dist.settings import Settings
from featurenet_dist.staged import StagedRows, keep_rows
from featurenet_dist.store.scratch import FolderWorkspace
from featurenet_dist.tasks import Engine, Workspace
from featurenet_dist.temporary import temporary_folder

if TYPE_CHECKING:
    from featurenet_dist.engines.dask_cluster import DaskCluster
    from featurenet_dist.store.run import Run


def with_borrowed_cluster(settings: Settings, stack: ExitStack) -> Settings:
    """Settings in which a name stands for the caller's Dask client, for as long as the `stack`."""
    if settings.dask is None or isinstance(settings.dask, str):
        return settings
    from featurenet_dist.engines.dask_cluster import borrowing

    return settings.replace(dask=stack.enter_context(borrowing(settings.dask)))


def open_for_writing(location: Any, stack: ExitStack) -> "Run":
    from featurenet_dist.store.run import open_run

    run = stack.enter_context(open_run(location))
    if run.format_version == 1:
        from featurenet_dist.pipeline.migration import upgrade

        upgrade(run)
    return run


def temporary_workspace(stack: ExitStack) -> Workspace:
    return FolderWorkspace(stack.enter_context(temporary_folder()))


def workspace_on_workers(settings: Settings, stack: ExitStack) -> Workspace:
    from featurenet_dist.engines.dask_parts import worker_workspace

    cluster = _borrowed(settings)
    if cluster is None:
        raise InputError("A job on a cluster needs --run, in a folder or bucket that every node sees.")
    return stack.enter_context(worker_workspace(cluster))


def local_rows(X: Any, threads: int, stack: ExitStack) -> Rows:
    if is_collection(X) and not can_be_sliced(X):
        return staged_collection(X, _staging(temporary_workspace(stack), stack).parts("rows"), threads=threads)
    return as_rows(X)


def reachable_rows(X: Any, settings: Settings, workspace: Workspace, engine: Engine, stack: ExitStack) -> Rows:
    """Rows that the engine's workers can read for themselves."""
    if engine.in_process:
        return as_rows(X)
    if isinstance(workspace, FolderWorkspace):
        engine.check_visible(workspace.folder.location)
    if is_collection(X):
        cluster = _borrowed(settings)
        return staged_collection(X, _staging(workspace, stack).parts("rows"), cluster and cluster.client)
    rows = as_rows(X)
    if not rows.portable:
        return StagedRows(keep_rows.function(_staging(workspace, stack), rows))
    if rows.location:
        engine.check_visible(rows.location)
    return rows


def _staging(workspace: Workspace, stack: ExitStack) -> Work:
    work = Work(Job(ThreadEngine(1), workspace), f"input-{uuid4().hex}")
    stack.callback(workspace.drop, work.key)
    return work


def _borrowed(settings: Settings) -> "DaskCluster | None":
    from featurenet_dist.engines.dask_cluster import borrowed_cluster

    return borrowed_cluster(settings.dask) if settings.dask else None

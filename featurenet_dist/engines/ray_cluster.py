"""Use the caller's Ray, join a running one, or start one that is quiet and authenticated."""

import faulthandler
import logging
import os
import secrets
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from featurenet_dist.engines import require_ray, with_node_addresses
from featurenet_dist.engines.keys import KEY_ADVICE, checked_key, key_path, ray_token
from featurenet_dist.engines.network import LOOPBACK, RAY_PORT, own_addresses, reach, split_address
from featurenet_dist.engines.service import Service, private_folder
from featurenet_dist.errors import ClusterError
from featurenet_dist.progress import log
from featurenet_dist.resources import usable_cores, usable_memory
from featurenet_dist.settings import Settings
from featurenet_dist.tasks import Arrays, Item, Result, Sharing

SECONDS_WITHOUT_HEAD = 15
SAFEGUARDS = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, on every system this stops Ray from looking for its own address on the route to a public
    # name server, and from putting that in place of loopback. We always tell it the address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or a job under `uv run` would upload its working folder
    "RAY_gcs_rpc_server_reconnect_timeout_s": "30",
}
NODE_SETTINGS = {
    "RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE": "1",
    # A silent node counts as lost after about twenty seconds, not a minute.
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "5000",
    "RAY_health_check_failure_threshold": "4",
}


@dataclass
class RaySession:
    """This process's connection to Ray."""

    address: str
    #: Whether the cluster is this process's own, on loopback.
    local: bool
    cpus: int
    dashboard_url: str | None
    #: Tells where the dashboard's token is, without showing it.
    login_hint: str
    #: The most cores that the caller lets a job take on a cluster of their own.
    most_cpus: int | None = None
    #: Each walk actor and its node's id. Each reserves a core, so they stay warm only where no other job can want it.
    actors: dict[Any, str] = field(default_factory=dict)

    def stream(
        self, task: Callable[[Arrays, Item], Result], share: Sharing, items: Sequence[Item], on_each_node: bool
    ) -> Generator[Result, None, None]:
        from featurenet_dist.engines.ray_stream import stream  # imports Ray, which must wait for the session

        try:
            yield from stream(self.actors, task, share, items, on_each_node, not self.local, self.most_cpus)
        finally:
            if not self.local:
                self.release_actors()

    def job_page(self) -> str:
        """Where the dashboard lists this process's tasks."""
        import ray

        return f"{self.dashboard_url}/#/jobs/{ray.get_runtime_context().get_job_id()}"

    def release_actors(self) -> None:
        import ray

        while self.actors and ray.is_initialized():
            ray.kill(self.actors.popitem()[0])


_open_sessions: list[RaySession] = []


@contextmanager
def ray_session(settings: Settings, dashboard: bool = False) -> Iterator[RaySession]:
    """The caller's own Ray, which is left running; or the one at `settings.ray`; or a local one for this block.

    A process has one connection, so a session opened inside another is the same session.
    """
    require_ray()
    settings = with_node_addresses(settings)
    if _open_sessions and (settings.ray is None or not _open_sessions[0].local):
        yield _open_sessions[0]
        return
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield _callers_session(settings)
        return
    with ExitStack() as stack:
        session = _join(stack, settings.ray) if settings.ray else _start(stack, settings, dashboard)
        _open_sessions.append(session)
        stack.callback(_open_sessions.clear)
        yield session


def ray_service(folder: Path, token: str, host: str, **options: Any) -> Service:
    """Start one node's Ray servers. `options` are those of `ray_node.run`."""
    require_ray()
    environment = _environment(token) | NODE_SETTINGS
    return Service("Ray", folder, {"host": host, **options}, environment)


def _environment(token: str | None) -> dict[str, str]:
    return SAFEGUARDS | ({"RAY_AUTH_TOKEN": token} if token else {})


def _callers_session(settings: Settings) -> RaySession:
    import ray
    from ray._private.worker import get_dashboard_url

    if ray.util.client.ray.is_connected():
        raise ClusterError("A ray:// client cannot carry this job. Run it on a node, as `ray job submit` does.")
    address = ray.get_runtime_context().gcs_address
    if settings.ray:
        host, port = split_address(settings.ray, RAY_PORT)
        if f"{reach(host, port, 'Ray')[1]}:{port}" != address:
            raise ClusterError(f"This process is connected to another Ray, at {address}. Leave out ray= to use that.")
    cpus, page = int(ray.cluster_resources().get("CPU", 0)), get_dashboard_url()
    most_cpus = settings.n_jobs if settings.n_jobs > 0 else None
    return RaySession(address, False, cpus, f"http://{page}" if page else None, "", most_cpus)


def _start(stack: ExitStack, settings: Settings, dashboard: bool) -> RaySession:
    log.info("Starting Ray on this machine.")
    folder, token = stack.enter_context(private_folder()), secrets.token_hex(32)
    (folder / "token").write_text(token)
    cores, memory = usable_cores(settings.n_jobs), settings.memory_bytes or usable_memory()
    service = stack.enter_context(
        ray_service(folder, token, LOOPBACK, port=0, head=None, cores=cores, memory=memory, dashboard=dashboard)
    )
    with _driver_state(stack, token):  # imports Ray while its servers start
        node = service.ready()
        _connect(stack, node["address"], LOOPBACK)
    return RaySession(node["address"], True, cores, node["dashboard"], f"Its token is in {folder / 'token'}.")


def _join(stack: ExitStack, given: str) -> RaySession:
    if "://" in given:
        raise ClusterError(f"Give Ray's address as host:port, such as head-node:{RAY_PORT}, not {given}.")
    host, port = split_address(given, RAY_PORT)
    head = reach(host, port, "Ray")[1]
    stack.enter_context(_ending_with_head(head, port))
    # With no key of ours, Ray looks for a token in its own usual places.
    token = ray_token(checked_key(key_path())) if key_path().exists() else None
    with _driver_state(stack, token) as has_token:
        if not has_token:  # Ray would abort the process
            raise ClusterError(f"There is no cluster key at {key_path()}. {KEY_ADVICE}")
        context = _connect(stack, f"{head}:{port}", _node_here(f"{head}:{port}"))
    import ray

    url = f"http://{context.dashboard_url}" if context.dashboard_url else None
    cpus = int(ray.cluster_resources().get("CPU", 0))
    return RaySession(f"{head}:{port}", False, cpus, url, "`featurenet node --show-token` prints its token.")


@contextmanager
def _ending_with_head(host: str, port: int) -> Iterator[None]:
    """End this process if the head stays out of reach: Ray's calls would block for ever, beyond any exception."""
    finished = threading.Event()

    def watch() -> None:
        try:
            while not finished.wait(3):
                reach(host, port, "Ray", SECONDS_WITHOUT_HEAD)
        except ClusterError:
            if not finished.is_set():
                advice = "Start the cluster again; with --run, the same command resumes."
                log.error("Lost the cluster's head at %s:%d. %s", host, port, advice)
                os._exit(1)

    threading.Thread(target=watch, daemon=True, name="featurenet-head").start()
    try:
        yield
    finally:
        finished.set()


def _node_here(address: str) -> str:
    """The address of the cluster's node on this machine. Ray lets a program connect only through one."""
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    try:
        nodes = GcsClient(address=address).get_all_node_info(timeout=10).values()
    except Exception as error:
        raise ClusterError(f"Ray at {address} refused this machine, or is not Ray. {KEY_ADVICE}") from error
    for node in nodes:
        if node.state == node.ALIVE and node.node_manager_address in own_addresses():
            return node.node_manager_address
    raise ClusterError(
        f"This machine is not a node of the Ray cluster at {address}. Run the command on a node, or, for anything"
        " but `tune`, give --dask, which works from any machine."
    )


def _connect(stack: ExitStack, address: str, host: str) -> Any:
    import ray

    stack.callback(ray.shutdown)
    try:
        return ray.init(address, _node_ip_address=host, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError) as error:
        raise ClusterError(f"Cannot use Ray at {address}: {error.__cause__ or error}") from error


@contextmanager
def _driver_state(stack: ExitStack, token: str | None) -> Iterator[bool]:
    """Give Ray its settings while it connects, then undo what it did to this process. Yields whether it has a token."""
    environment, hook, dumps_faults = dict(os.environ), sys.excepthook, faulthandler.is_enabled()
    on_sigterm = signal.getsignal(signal.SIGTERM)
    os.environ.update(_environment(token))
    try:
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        # Ray reads these once, and may have been imported or connected before.
        constants = {"ENABLE_RAY_CLUSTER": False, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}
        stack.callback(vars(ray_constants).update, {name: getattr(ray_constants, name) for name in constants})
        vars(ray_constants).update(constants)
        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        yield AuthenticationTokenLoader.instance().has_token(ignore_auth_mode=True)
    finally:
        _restore_environment(environment)
        sys.excepthook = hook
        if not dumps_faults:
            faulthandler.disable()
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)


def _restore_environment(saved: Mapping[str, str]) -> None:
    for name in os.environ.keys() - saved.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in saved.items() if os.environ.get(name) != value})

"""The one validated object behind the estimator's parameters, the flags, TOML configs and a run's record."""

import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from featurenet_dist.errors import InputError, suggestion

SIZE_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
SIZE_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


@dataclass(frozen=True)
class Spec:
    """What one setting accepts, and how the command line offers it."""

    kind: type
    help: str
    within: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    #: Whether it changes only how a job is run, and never the features.
    resource: bool = False


def _setting(default: Any, kind: type, help: str, **details: Any) -> Any:
    return field(default=default, metadata={"spec": Spec(kind, help, **details)})


@dataclass(frozen=True)
class Settings:
    """See docs/settings.md. `None` leaves a choice to the recipe, and the run records what was chosen."""

    n_components: int = _setting(
        16, int, "features for each row", within=(1, 1024), flags=("--dimensions", "--n-components", "-d")
    )
    recipe: str = _setting(
        "auto", str, "ours, the paper's exactly, or a given graph's", choices=("auto", "paper", "node2vec")
    )
    k: int | None = _setting(None, int, "link each row to its K most correlated rows", within=(1, 10_000))
    tau: float | None = _setting(None, float, "link all rows that correlate at least this much", within=(-1, 1))
    p: float = _setting(1.0, float, "return parameter: low keeps a walk near its start", within=(1e-6, 1e6))
    q: float = _setting(1.0, float, "in-out parameter: low sends a walk outward", within=(1e-6, 1e6))
    n_walks: int = _setting(10, int, "walks from each row", within=(1, 10_000), flags=("--n-walks", "--num-walks"))
    walk_length: int = _setting(80, int, "rows in each walk", within=(2, 10_000))
    window: int = _setting(
        10, int, "skip-gram's reach on each side", within=(1, 100), flags=("--window", "--window-size")
    )
    negative: int = _setting(5, int, "skip-gram's negatives for each pair", within=(1, 100))
    ns_exponent: float = _setting(0.75, float, "negatives are drawn by visits to this power", within=(-1, 2))
    epochs: int = _setting(1, int, "passes of skip-gram over the same walks", within=(1, 1000))
    metric: str = _setting(
        "correlation", str, "similarity of two rows", choices=("correlation", "spearman", "cosine", "precomputed")
    )
    neighbors: str = _setting("auto", str, "how links are found", choices=("auto", "exact", "approximate"))
    scaling: str = _setting(
        "auto", str, "default recipe: how values are scaled", choices=("auto", "linear", "root", "counts", "ranks")
    )
    n_linear: int | None = _setting(None, int, "default recipe: principal components kept", within=(1, 2048))
    whiten: float | None = _setting(None, float, "default recipe: how far components are evened out", within=(0, 1))
    graph_weight: float | None = _setting(
        None, float, "default recipe: weight of the graph's features beside the components", within=(0, 1000)
    )
    smoothing: int | None = _setting(
        None, int, "default recipe: steps of drawing communities together", within=(0, 1000)
    )
    impute: str | None = _setting(None, str, "fill missing values with their column's mean", choices=("mean",))
    trainer: str = _setting("native", str, "the skip-gram implementation", choices=("native", "gensim"))
    random_state: int = _setting(0, int, "one seed gives one result", within=(0, 2**32 - 1), flags=("--seed",))

    engine: str = _setting(
        "auto", str, "threads in one process, or Dask and Ray", choices=("auto", "threads", "cluster"), resource=True
    )
    n_jobs: int = _setting(
        -1, int, "cores to use; -1 is all", within=(-4096, 4096), flags=("--workers", "--n-jobs"), resource=True
    )
    memory: str | None = _setting(None, str, "bound for the whole job on one machine, such as 2GB", resource=True)
    #: In Python, also a `distributed.Client` or a cluster object.
    dask: Any = _setting(None, str, "address of a running Dask scheduler", resource=True)  # noqa: RUF009
    ray: str | None = _setting(None, str, "address of a running Ray cluster", resource=True)

    def __post_init__(self) -> None:
        if isinstance(self.memory, Real):
            object.__setattr__(self, "memory", str(int(float(self.memory))))
        for setting in fields(self):
            value = getattr(self, setting.name)
            is_client = setting.name == "dask" and hasattr(value, "scheduler_info")
            if not is_client and (value is not None or setting.default is not None):
                object.__setattr__(self, setting.name, _checked(setting.name, value, SPECS[setting.name]))
        if self.recipe == "node2vec":
            object.__setattr__(self, "metric", "precomputed")
        if self.n_jobs == 0:
            raise InputError("n_jobs cannot be 0. Give a number of cores, or -1 for all of them.")
        if self.engine == "threads" and (self.dask or self.ray):
            raise InputError("engine='threads' cannot use a cluster's address. Leave out one of the two.")
        if self.memory is not None:
            parse_size(self.memory)

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "Settings":
        """Build settings from names as Python or the command line spells them."""
        return cls(**{setting_name(key): value for key, value in values.items()})

    def replace(self, **changes: Any) -> "Settings":
        return replace(self, **changes)

    def algorithm(self) -> dict[str, Any]:
        """The settings that decide the features."""
        return {name: getattr(self, name) for name, spec in SPECS.items() if not spec.resource}

    @property
    def memory_bytes(self) -> int | None:
        return None if self.memory is None else parse_size(self.memory)


#: Where a given graph's defaults differ. Many short walks reach the nodes that hubs would crowd out.
GRAPH_DEFAULTS: dict[str, Any] = {
    "recipe": "node2vec",
    "n_components": 128,
    "n_walks": 160,
    "walk_length": 20,
    "window": 5,
}

SPECS: dict[str, Spec] = {setting.name: setting.metadata["spec"] for setting in fields(Settings)}
_SPELLINGS = {flag.lstrip("-").replace("-", "_"): name for name, spec in SPECS.items() for flag in (name, *spec.flags)}


def setting_name(key: str) -> str:
    """The field that `key` stands for, such as `n_components` for `dimensions`."""
    spelling = key.lower().replace("-", "_")
    if spelling not in _SPELLINGS:
        raise InputError(f"Unknown setting {key!r}. {suggestion(spelling, _SPELLINGS)}")
    return _SPELLINGS[spelling]


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}. Write lines such as: k = 7") from error


def parse_size(text: str) -> int:
    """Bytes in a size such as `2GB` or `512MiB`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt]i?)?b?", text.strip().lower())
    if match is None:
        raise InputError(f"Cannot read the size {text!r}. Write it like 2GB or 512MiB.")
    return int(float(match[1]) * SIZE_UNITS[match[2] or ""])


def format_size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e9 else f"{math.ceil(n_bytes / 1e6)} MB"


def size_flag(n_bytes: float) -> str:
    """A value for --memory that is at least this."""
    return f"{math.ceil(n_bytes / 1e8) / 10:g}GB" if n_bytes >= 1e9 else f"{math.ceil(n_bytes / 1e7) * 10}MB"


def _checked(name: str, value: Any, spec: Spec) -> Any:
    accepted, noun = {int: (Integral, "a whole number"), float: (Real, "a number"), str: (str, "text")}[spec.kind]
    if isinstance(value, bool) or not isinstance(value, accepted):
        raise InputError(f"{name} must be {noun}, not {value!r}.")
    value = spec.kind(value)
    if spec.choices and value not in spec.choices:
        raise InputError(f"{name} cannot be {value!r}. {suggestion(value, spec.choices)}")
    if spec.within and not spec.within[0] <= value <= spec.within[1]:
        raise InputError(f"{name} must be between {spec.within[0]} and {spec.within[1]}, not {value}.")
    return value

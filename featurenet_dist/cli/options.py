"""The flags for settings, and the printing of results, that subcommands share."""

import argparse
import json
from collections.abc import Mapping
from typing import Any

from featurenet_dist.settings import SPECS, Settings, read_toml, setting_name


def add_settings(parser: argparse.ArgumentParser) -> None:
    """Add `--config` and a flag for each setting."""
    algorithm, resources = parser.add_argument_group("settings"), parser.add_argument_group("resources")
    algorithm.add_argument("--config", metavar="FILE.toml", help="settings from a file; flags win over it")
    for name, spec in SPECS.items():
        _add_flag(resources if spec.resource else algorithm, name)


def add_cores_and_memory(parser: argparse.ArgumentParser) -> None:
    """For a command that fits nothing."""
    resources = parser.add_argument_group("resources")
    for name in ("n_jobs", "memory"):
        _add_flag(resources, name)


def add_resources(parser: argparse.ArgumentParser) -> None:
    """For a command that fits nothing, but whose tasks can run on a cluster."""
    resources = parser.add_argument_group("resources")
    for name, spec in SPECS.items():
        if spec.resource:
            _add_flag(resources, name)


def _add_flag(group: Any, name: str) -> None:
    spec, default = SPECS[name], getattr(Settings, name)
    group.add_argument(
        *spec.flags or [f"--{name.replace('_', '-')}"],
        dest=name,
        type=spec.kind,
        metavar="|".join(spec.choices) or {int: "N", float: "X", str: "TEXT"}[spec.kind],
        help=spec.help if default is None else f"{spec.help} (default: {default})",
    )


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that the user named, in the config file or by flag."""
    config = _config(args)
    flags = {name: value for name in SPECS if (value := getattr(args, name, None)) is not None}
    return {setting_name(key): value for key, value in config.items()} | flags


def read_settings(args: argparse.Namespace) -> Settings:
    return Settings(**given_settings(args))


def read_resources(args: argparse.Namespace) -> Settings:
    """Settings that hold only the bound on memory and the cluster's address, whatever else a config has."""
    config = {key.lower(): value for key, value in _config(args).items()}
    return Settings.from_mapping({name: getattr(args, name, None) or config.get(name) for name in ("memory", "dask")})


def _config(args: argparse.Namespace) -> dict[str, Any]:
    return read_toml(args.config) if getattr(args, "config", None) else {}


def add_force(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace files that are not our earlier outputs")


def add_run(parser: argparse.ArgumentParser, help: str) -> None:
    """The run that a stage works on, by position or, as the first stage spells it, with `--run`."""
    either = parser.add_mutually_exclusive_group(required=True)
    either.add_argument("location", metavar="RUN.zarr", nargs="?", help=help)
    either.add_argument("--run", metavar="RUN.zarr", help="the same")


def read_run_argument(args: argparse.Namespace) -> str:
    return args.location or args.run


def print_result(args: argparse.Namespace, result: Mapping[str, Any], text: str) -> None:
    """Print `result` for `--json`, and otherwise `text`."""
    print(json.dumps(result, indent=2) if args.json else text)

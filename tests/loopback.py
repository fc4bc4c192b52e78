"""Runs a command in a network namespace of its own, where only loopback is up."""

import os
import shutil
import subprocess

AS_ROOT = () if hasattr(os, "geteuid") and os.geteuid() == 0 else ("--map-root-user",)
ONLY_LOOPBACK = ("unshare", "--net", *AS_ROOT, "sh", "-c", 'ip link set lo up && exec "$@"', "sh")


def can_isolate():
    return (
        bool(shutil.which("unshare")) and not subprocess.run([*ONLY_LOOPBACK, "true"], capture_output=True).returncode
    )

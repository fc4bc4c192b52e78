import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from featurenet_dist import FeatureNet
from featurenet_dist.engines.ray_node import store_size
from featurenet_dist.errors import MissingExtraError, import_extra

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    shipped = set(zipfile.ZipFile(wheel).namelist())
    files = [
        path for path in (ROOT / "featurenet_dist").rglob("*") if path.is_file() and "__pycache__" not in path.parts
    ]
    assert {path.relative_to(ROOT).as_posix() for path in files} | {"featurenet_dist/py.typed"} <= shipped
    assert any(name.endswith("/LICENSE") for name in shipped)


@pytest.mark.parametrize(
    ("origin", "advice"),
    [
        (None, 'pip install ".[s3]" in a clone'),
        ({"url": "file:///my%20code/net", "dir_info": {"editable": True}}, 'pip install --editable "/my code/net[s3]"'),
        ({"url": "file:///net.whl", "archive_info": {}}, 'pip install "/net.whl[s3]"'),
        (
            {"url": "https://example.org/net.git", "vcs_info": {"vcs": "git", "commit_id": "1f3a"}},
            'pip install "featurenet-dist[s3] @ git+https://example.org/net.git@1f3a"',
        ),
    ],
)
def test_a_missing_extra_is_to_be_installed_from_where_the_package_came(tmp_path, monkeypatch, origin, advice):
    record = tmp_path / "featurenet_dist-1.dist-info"
    record.mkdir()
    if origin:
        (record / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(MissingExtraError, match=re.escape(advice)):
        import_extra("no_such_library", "s3", "This")


def test_a_platform_without_ray_or_gensim_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setitem(sys.modules, "gensim", None)
    X = np.random.default_rng(0).normal(size=(30, 20))
    with pytest.raises(MissingExtraError, match=r"needs gensim.*Python 3\.14"):
        FeatureNet(2, trainer="gensim").fit(X)
    with pytest.raises(MissingExtraError, match=r"needs ray.*Intel Macs"):
        FeatureNet(2, engine="cluster").fit(X)


def test_rays_object_store_is_within_its_limit_on_macos(monkeypatch):
    from ray._private.ray_constants import MAC_DEGRADED_PERF_MMAP_SIZE_LIMIT

    monkeypatch.setattr(sys, "platform", "darwin")
    assert store_size(64 * 2**30) <= MAC_DEGRADED_PERF_MMAP_SIZE_LIMIT

"""Runs the ```python and ```sh examples of each page, in order, in an empty folder."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import featurenet_dist
from featurenet_dist.cli.main import COMMANDS, main
from featurenet_dist.settings import SPECS
from tests.loopback import ONLY_LOOPBACK, can_isolate

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [README, *MANUAL, *sorted(ROOT.glob("cluster/*/*.md"))]
TUTORIALS = ROOT / "docs" / "tutorials"
ON_CLUSTERS = TUTORIALS / "large-jobs.md"


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())


def assert_drew_its_pictures(tutorial, folder):
    shown = {link for link in links(tutorial) if re.fullmatch(r"[\w-]+\.png", link)}
    assert shown == {picture.name for picture in folder.glob("*.png")}


@pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) and page != ON_CLUSTERS], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        for program, *words in filter(None, (shlex.split(line, comments=True) for line in code.splitlines())):
            assert (program, main(words)) == ("featurenet", 0), words
    plt.close("all")
    if page.parent == TUTORIALS:
        assert_drew_its_pictures(page, tmp_path)


@pytest.mark.cluster
@pytest.mark.skipif(not can_isolate(), reason="needs a network namespace")
def test_the_tutorial_on_clusters_runs_as_a_script(tmp_path):
    script = tmp_path / "tutorial.py"
    script.write_text("\n".join(code for _, code in examples(ON_CLUSTERS)))
    subprocess.run([*ONLY_LOOPBACK, sys.executable, script], cwd=tmp_path, check=True)
    assert_drew_its_pictures(ON_CLUSTERS, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    assert [link for link in links(page) if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in links(README)}
    assert [page.name for page in MANUAL if page not in listed] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "reference" / "python.rst").read_text()
    assert [name for name in featurenet_dist.__all__ if f":: {name}\n" not in reference] == []


def test_every_setting_and_command_is_documented():
    settings, commands = ((ROOT / "docs" / name).read_text() for name in ("settings.md", "cli.md"))
    assert [name for name in SPECS if f"`{name}`" not in settings] == []
    assert [name for name in COMMANDS if f"`{name}`" not in commands] == []

"""Runs the ```python and ```sh examples of each page, in order, in a folder that holds only digits.csv."""

import re
import shlex
from pathlib import Path

import pytest

from featurenet_dist.cli.main import COMMANDS, main
from featurenet_dist.settings import SPECS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("cluster/*/*.md"))]


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, write_digits):
    monkeypatch.chdir(tmp_path)
    write_digits(tmp_path / "digits.csv")
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        for program, *words in filter(None, (shlex.split(line, comments=True) for line in code.splitlines())):
            assert (program, main(words)) == ("featurenet", 0), words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_setting_and_command_is_documented():
    settings, commands = ((ROOT / "docs" / name).read_text() for name in ("settings.md", "cli.md"))
    assert [name for name in SPECS if f"`{name}`" not in settings] == []
    assert [name for name in COMMANDS if f"`{name}`" not in commands] == []

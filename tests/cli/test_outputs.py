"""No command destroys a file, and each says briefly what it did, in any locale."""

import io
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from featurenet_dist.cli.main import main

MINE = "gene,note\nTP53,mine\n"


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("embed few.csv -o", "out.csv"),
        ("embed few.csv --edges", "out.edg"),
        ("embed few.csv --report", "out.html"),
        ("graph few.csv --run other.zarr --edges", "out.tsv"),
        ("train run.zarr -o", "out.npy"),
        ("transform run.zarr digits.csv -o", "out.csv"),
        ("report run.zarr -o", "out.html"),
        ("demo -o", "out.png"),
    ],
)
def test_only_our_own_output_is_replaced_without_force(featurenet, write_digits, line, name):
    write_digits("few.csv", slice(60))
    featurenet("embed few.csv --run run.zarr")
    Path(name).write_text(MINE)
    assert "--force" in featurenet(f"{line} {name}", status=1).err
    assert Path(name).read_text() == MINE
    featurenet(f"{line} {name} --force")
    assert Path(name).read_bytes() != MINE.encode()
    featurenet(f"{line} {name}")


def test_an_output_of_another_kind_stays(featurenet):
    featurenet("embed digits.csv -o features.tsv --edges links.tsv")
    assert "other than an edge list" in featurenet("embed digits.csv --edges features.tsv", status=1).err
    assert "other than exported features" in featurenet("embed digits.csv -o links.tsv", status=1).err


def test_force_spares_the_input_and_the_training_data(featurenet, write_digits):
    write_digits("new.csv", slice(300, 320))
    pd.read_csv("digits.csv")[["sample", "label"]].to_csv("sheet.csv", index=False)
    featurenet("embed digits.csv --ignore label --labels sheet.csv --run run.zarr")
    before = {name: Path(name).read_bytes() for name in ("digits.csv", "sheet.csv", "new.csv")}
    for name, content in before.items():
        assert "would change the input" in featurenet(f"transform run.zarr new.csv -o {name} --force", status=1).err
        assert Path(name).read_bytes() == content
    shutil.move("digits.csv", "moved.csv")
    Path("sheet.csv").unlink()
    assert "was made from" in featurenet("transform run.zarr new.csv -o moved.csv --force", status=1).err
    assert Path("moved.csv").read_bytes() == before["digits.csv"]


def test_the_summary_names_every_output_in_one_line(featurenet):
    printed = featurenet("embed digits.csv -o f.csv --run m.zarr --edges g.edg").out
    assert printed == "Wrote 300 samples × 16 features to f.csv, the model to m.zarr, the edges to g.edg\n"


def test_quiet_hides_progress_and_never_a_warning(featurenet):
    assert featurenet("embed digits.csv --run run.zarr --quiet").err == ""
    strange = pd.read_csv("digits.csv").head(20)
    strange.iloc[:, 1:-1] = np.random.default_rng(0).integers(0, 1000, (20, 64))
    strange.to_csv("strange.csv", index=False)
    printed = featurenet("transform run.zarr strange.csv -o f.csv --quiet").err
    assert "unlike any training row" in printed
    assert "Read" not in printed


@pytest.mark.parametrize("encoding", ["ascii", "cp437", "cp1251"])
def test_printing_in_a_narrow_locale(featurenet, monkeypatch, encoding):
    stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    assert main(["embed", "digits.csv", "-o", "特.csv"]) == 0
    with pytest.raises(SystemExit):
        main(["graph", "--help"])
    printed = stream.buffer.getvalue().decode(encoding)
    assert "300 samples x 16 features to \\u7279.csv" in printed
    assert "K-τ" in printed or "K-tau" in printed


def test_the_synced_handle_may_write_as_windows_demands(featurenet, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda handle: synced.append(os.write(handle, b"")))
    featurenet("embed digits.csv -o f.csv")
    assert synced

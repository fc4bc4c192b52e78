"""The paths that large data takes, reached here by lowering their thresholds."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import subspace_angles

from featurenet_dist import FeatureNet, Settings, pipeline
from featurenet_dist.evaluation import evaluate
from featurenet_dist.io import Dataset
from featurenet_dist.rows import as_rows
from featurenet_dist.steps import scaling
from featurenet_dist.steps.rules import ViewRule
from featurenet_dist.steps.sample import draw_sample
from featurenet_dist.steps.views import View


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("most_values", "angle"), [(10**9, 1e-3), (100_000, 0.2)])
def test_iterated_components_match_the_svd(form, most_values, angle, monkeypatch):
    monkeypatch.setattr("featurenet_dist.steps.sample.SMALL_VALUES", 0)
    for name in ("MAX_DENSE_VALUES", "MAX_SPARSE_VALUES"):
        monkeypatch.setattr(scaling, name, most_values)
    rng = np.random.default_rng(0)
    X = np.maximum(rng.normal(size=(400, 3)) @ rng.normal(size=(3, 900)) + rng.normal(size=(400, 900)), 0)
    X[:, 0] += 1e9
    sample = draw_sample(
        as_rows(form(X)), np.arange(400), scaling.Scaling("linear"), ViewRule(True, 1, 0, 0, 3, 3, 3), 2
    )
    axes = sample.axes(sample.leading_scores(3)[0])
    centred = (X - X.mean(axis=0)) * sample.scales
    assert subspace_angles(axes, np.linalg.svd(centred, full_matrices=False)[2][:3].T).max() < angle
    projected, _ = View.of(sample, axes).transform(as_rows(form(X)), (0, 400))
    np.testing.assert_allclose(projected, centred @ axes, atol=1e-2)


def test_smoothing_draws_classes_together(some_digits):
    X, y = some_digits

    def within_share(smoothing):
        features = FeatureNet(smoothing=smoothing, graph_weight=2).fit_transform(X)
        return np.mean([features[y == digit].var(axis=0).sum() for digit in range(10)]) / features.var(axis=0).sum()

    assert within_share(60) < 0.6 * within_share(0)


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_spilling_to_disk_changes_nothing(some_digits, recipe, monkeypatch, tmp_path):
    X, y = some_digits
    expected = FeatureNet(recipe=recipe).fit(X)
    planned = pipeline.jobs.plan
    monkeypatch.setattr(pipeline.jobs, "plan", lambda *args, stored: planned(*args[:3], stored=True))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pipeline.fitting(X, Settings(recipe=recipe)) as fit:
        assert fit.features.parts.workspace.folder.location.startswith(str(tmp_path))
    spilled = FeatureNet(recipe=recipe).fit(X)
    assert list(tmp_path.iterdir()) == []
    assert np.array_equal(spilled.embedding_, expected.embedding_)
    assert evaluate(spilled.transform(X), y).f1_micro > 0.8


@pytest.mark.parametrize("options", [{"recipe": "paper", "tau": 0.7}, {"recipe": "paper", "tau": 0.99}, {}])
def test_the_estimate_of_links_is_close(options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8, 30))[rng.integers(8, size=4000)] + 0.6 * rng.normal(size=(4000, 30))
    estimate = pipeline.estimate(Dataset(X), Settings(**options), stored=False)
    assert estimate.links == pytest.approx(FeatureNet(n_walks=1, **options).fit(X).graph_.nnz, rel=0.3)

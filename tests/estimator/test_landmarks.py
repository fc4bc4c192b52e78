"""The path of very many rows, reached here by lowering its thresholds."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial import KDTree

from benchmarks.curved import curved_clusters, neighbour_scores
from featurenet_dist import FeatureNet, Settings, SupervisedFeatureNet, data, load, recipes
from featurenet_dist.cli.main import main
from featurenet_dist.engines.threads import ThreadEngine
from featurenet_dist.graph.coarsening import coarsened
from featurenet_dist.job import Job
from featurenet_dist.rows import as_rows
from featurenet_dist.steps import landmarks, multilevel
from featurenet_dist.supervision import Target

QUICK = {"n_walks": 2, "walk_length": 30, "smoothing": 20, "graph_weight": 2}
pytestmark = pytest.mark.filterwarnings("ignore::featurenet_dist.errors.DataWarning")


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    for module in (data, recipes):
        monkeypatch.setattr(module, "ALL_ROWS", 2400)
    monkeypatch.setattr(data, "ROWS_PER_WAVE", 2400)
    monkeypatch.setattr("featurenet_dist.graph.census.MAX_TASK_ROWS", 700)
    monkeypatch.setattr(landmarks, "PILOT_CENTRES", 16)
    for name, value in {"MAX_WHOLE": 500, "MAX_SUPERNODES": 300, "REGION_NODES": 500}.items():
        monkeypatch.setattr(multilevel, name, value)


def blobs(n=6000, rare=0):
    """Eight clusters, and a ninth of `rare` adjacent rows."""
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(8, size=n))
    y[3000 : 3000 + rare] = 8
    return (rng.normal(size=(9, 24))[y] + 0.5 * rng.normal(size=(n, 24))).astype(np.float32), y


def steps_of(X, **settings):
    job = Job(ThreadEngine(2))
    fit = recipes.fit_default(job, data.check_data(as_rows(X), None, job.engine), Settings(**QUICK | settings))
    return fit, job.latest


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_every_row_is_placed_as_a_new_one_on_any_resources(form, tmp_path):
    X, y = blobs()
    X[10], X[11] = X[9], 0
    with pytest.warns(UserWarning, match="1 row is constant or empty: 11"):
        model = FeatureNet(**QUICK, n_jobs=1).fit(form(X))
    assert np.array_equal(model.transform(form(X)), model.embedding_)
    assert neighbour_scores(model.embedding_, y)[1] > 0.99
    stored = FeatureNet(**QUICK, n_jobs=3).fit(form(X), run=tmp_path / "run")
    for other in (stored, load(tmp_path / "run")):
        assert np.array_equal(other.embedding_, model.embedding_)
        assert (other.graph_ != model.graph_).nnz == 0

    graph = model.graph_.tocoo()
    assert (model.graph_ != model.graph_.T).nnz == 0
    assert set(graph.row) | {11} == set(range(len(X)))
    assert np.mean(y[graph.row] == y[graph.col]) > 0.98


def test_a_rare_cluster_gets_more_than_its_share_of_landmarks(monkeypatch):
    X, y = blobs(30_000, rare=30)

    def chosen():
        job = Job(ThreadEngine(2))
        rows = data.check_data(as_rows(X), None, job.engine).rows
        pilot = job.step(landmarks.fit_pilot, rows)
        return job.step(landmarks.choose_landmarks, rows, pilot, 3000, np.zeros(0, int)).numbers

    assert len(chosen()) == pytest.approx(3000, rel=0.1)
    assert np.sum(y[chosen()] == 8) >= 27
    monkeypatch.setattr(landmarks, "NOVEL_SHARE", 0)
    assert np.sum(y[chosen()] == 8) < 10


def test_few_labels_are_all_landmarks():
    X, y = blobs()
    partly = np.where(np.arange(len(y)) % 150 == 0, y, np.nan)
    assert landmarks.labelled_quota(Target.of_labels(partly, None)).tolist() == list(range(0, 6000, 150))
    assert neighbour_scores(SupervisedFeatureNet(7, **QUICK).fit_transform(X, partly), y)[1] > 0.98


@pytest.mark.parametrize("smoothing", [0, 60])
def test_regions_leave_no_seams(monkeypatch, smoothing):
    """On one continuous sheet, neighbours in different regions end up as close as they do when nothing is cut."""
    rng = np.random.default_rng(0)
    hidden = rng.uniform(-1, 1, (2400, 2))
    X = np.sin(hidden @ rng.normal(size=(2, 30)) + rng.uniform(0, 6, 30)) + 0.01 * rng.normal(size=(2400, 30))
    fit, steps = steps_of(X, smoothing=smoothing, n_walks=10)
    region = steps["lay_out_supernodes"].regions[steps["coarsen"].supernodes]
    nearest = KDTree(hidden).query(hidden, 6)[1][:, 1:]
    crossing = region[:, None] != region[nearest]
    assert (region.max() >= 4, crossing.sum() > 100) == (True, True)

    def stretch(features):
        gaps = np.linalg.norm(features[:, None] - features[nearest], axis=2)
        return gaps[crossing].mean() / gaps[~crossing].mean()

    monkeypatch.setattr(multilevel, "MAX_WHOLE", 10**6)
    features, uncut = fit.features.gather(), stretch(steps_of(X, smoothing=smoothing, n_walks=10)[0].features.gather())
    assert stretch(features) < 1.3 * uncut
    assert stretch(features + features.std() * rng.normal(size=(region.max() + 1, 16))[region]) > 2 * uncut


def test_quality_has_no_cliff_where_landmarks_begin(monkeypatch):
    blocks, y = curved_clusters(6000, noise=0.5)
    X = next(blocks)
    monkeypatch.setattr(recipes, "ALL_ROWS", 5900)
    with_landmarks = neighbour_scores(FeatureNet(smoothing=60, graph_weight=2).fit_transform(X), y)[0]
    monkeypatch.setattr(multilevel, "MAX_WHOLE", 10**6)
    whole = neighbour_scores(FeatureNet(smoothing=60, graph_weight=2, neighbors="exact").fit_transform(X), y)[0]
    assert with_landmarks > whole - 0.01


def test_coarsening_keeps_the_weight_and_never_joins_components():
    parts = [sp.random_array((60, 60), density=0.1, rng=seed, dtype=np.float32) for seed in range(5)]
    graph = sp.block_diag([part + part.T for part in parts], format="csr")
    small, supernodes = coarsened(sp.csr_array(graph), np.ones(300), 2)
    members = np.eye(5)[supernodes]
    np.testing.assert_allclose(small.toarray(), members.T @ graph @ members, rtol=1e-4)
    assert len(set(zip(supernodes, np.arange(300) // 60, strict=True))) == 5


def test_the_stages_give_what_embed_gives_without_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("X.npy", blobs()[0])
    for line in ("embed X.npy -o whole.npy --q 2", "graph X.npy --run run.zarr", "walk run.zarr --q 2"):
        assert main([*line.split(), "--n-walks", "2", "--quiet"]) == 0
    (tmp_path / "X.npy").unlink()
    for _ in range(2):
        assert main(["train", "run.zarr", "-o", "staged.npy", "--quiet"]) == 0
        assert np.array_equal(np.load("staged.npy"), np.load("whole.npy"))


def test_damage_to_any_step_is_repaired(tmp_path):
    X, run = blobs()[0], tmp_path / "run"
    expected = FeatureNet(**QUICK).fit_transform(X, run=run)
    for folder in {path.parent for path in run.glob("work/*/*/*.fnpart")}:
        sorted(folder.glob("*.fnpart"))[-1].write_bytes(b"damaged")
    assert np.array_equal(FeatureNet(**QUICK).fit_transform(X, run=run), expected)


def test_a_missing_value_far_down_is_refused_by_its_place():
    X = blobs()[0]
    X[[5500, 5900], 3] = np.nan
    with pytest.raises(ValueError, match=r"2 missing values.*row 5500 .*column 3"):
        FeatureNet().fit(X)


def test_rows_that_are_nearly_all_copies():
    X = np.tile(np.arange(24.0), (5000, 1))
    X[[7, 2000, 4000]] = blobs()[0][::2000]
    features = FeatureNet(**QUICK).fit_transform(X)
    assert len(np.unique(features, axis=0)) == 4

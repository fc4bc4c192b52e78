"""The classifier, the full grid, the default search, and the paper's experiments.

A finished grid is kept in the system's temporary folder with its time, for later cases to reuse. It is keyed by the
package's source, so a change to the code runs it afresh; FEATURENET_GRIDS names a folder to use whatever the source.
"""

import hashlib
import json
import os
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np

import featurenet_dist
from benchmarks.harness import FEATURENET, Result, case, data_path, load, speedup, timed
from featurenet_dist.evaluation import PAPER_C, evaluate
from featurenet_dist.folds import make_folds

CONFIGS = Path(__file__).parent.parent / "configs"
SETS = ("mnist1000", "arcene", "musk1", "cnae9")
PAPER_SCORES = {"arcene": 0.82, "mnist1000": 0.904, "reuters_train": 0.867}
#: The paper's gain over its best other method, where it gives no score.
PAPER_GAINS = {"musk1": ("pca", 0.1027), "cnae9": ("sne", 0.0583)}
CORPUS_ROWS = 400
GRID_EMBEDDINGS = 8 * 9 * 36
#: (K, τ, p, q), spread over the grid.
GRID_SAMPLE = ((2, 0.65, 0.25, 1.5), (5, 0.8, 0.9, 4.0), (8, 0.9, 2.0, 0.75))


def paper_features(X, **settings):
    return featurenet_dist.FeatureNet(recipe="paper", **settings).fit_transform(X)


def scikit_learn_scores(features, labels):
    """Mean F1-micro at each C, on one thread."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import StandardScaler
    from threadpoolctl import threadpool_limits

    folds, scores = make_folds(labels), []
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for test in (folds == fold for fold in range(10)):
            scaled = StandardScaler().fit(features[~test]).transform(features)
            models = (OneVsRestClassifier(LogisticRegression(C=c, solver="liblinear")) for c in PAPER_C)
            scores.append([m.fit(scaled[~test], labels[~test]).score(scaled[test], labels[test]) for m in models])
    return np.mean(scores, axis=0)


def search(name, folder, *flags):
    """Run the command in a new folder. Return its result, with its seconds from start to exit."""
    command = [*FEATURENET, "tune", data_path(name), "--run", folder, "--json", "--quiet", *flags]
    seconds, output = timed(lambda: subprocess.check_output(command))
    return json.loads(output) | {"seconds": seconds}


def full_grid(name, dimensions=16):
    sources = sorted(Path(featurenet_dist.__file__).parent.rglob("*.py"))
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    home = os.environ.get("FEATURENET_GRIDS") or Path(tempfile.gettempdir()) / f"featurenet-grids-{version}"
    folder = Path(home) / f"{name}-{dimensions}"
    if not (folder / "timed.json").exists():
        shutil.rmtree(folder, ignore_errors=True)  # a resumed grid's time would flatter
        config = CONFIGS / ("paper-reuters.toml" if name == "reuters_train" else "paper.toml")
        result = search(name, folder, "--grid", config, "--dimensions", str(dimensions))
        (folder / "timed.json").write_text(json.dumps(result))
    return json.loads((folder / "timed.json").read_text())


EMPTY_SEARCH = """
import os, tempfile
os.environ.update(TUNE_DISABLE_AUTO_INIT="1", TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1")
from featurenet_dist.engines.ray_cluster import ray_session, Settings
with ray_session(Settings(), dashboard=True) as session, tempfile.TemporaryDirectory() as folder:
    from ray import tune
    tune.run(lambda config: {}, num_samples=session.cpus, storage_path=folder, verbose=0)
"""


def ray_start_seconds():
    """Starting and stopping Ray, with one empty Tune trial on each core."""
    command = [FEATURENET[0], "-c", EMPTY_SEARCH]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]


@case
def classifier():
    for name, settings in (("mnist1000", {"k": 7, "tau": 0.7}), ("reuters_train", {"k": 30, "tau": 0.7})):
        X, y = load(name)
        features = paper_features(X, **settings)
        ours, _ = timed(lambda features=features, y=y: evaluate(features, y, threads=1), repeats=3)
        peer, theirs = timed(lambda features=features, y=y: scikit_learn_scores(features, y))
        what = f"10 folds × 7 C on {len(y)} × 16, one thread"
        yield speedup(what, ours, "scikit-learn", peer, 15)
        gap = np.abs(theirs - [evaluate(features, y, C=c).f1_micro for c in PAPER_C]).max()
        yield Result(f"{what}: largest gap at any C", f"{gap:.4f}", "0.002", bool(gap <= 0.002))


@case
def paper_grid():
    from benchmarks.peers import node2vec_seconds

    ours = full_grid("mnist1000")
    X, y = load("mnist1000")
    costs = []
    for k, tau, p, q in GRID_SAMPLE:
        graph = featurenet_dist.FeatureNet(recipe="paper", k=k, tau=tau).fit(X).graph_
        embedding, features = node2vec_seconds("pecanpy", graph, p, q, threads=2)
        # The peer's folds are credited with perfect use of both cores, and its graphs are free.
        costs.append(embedding + timed(lambda features=features: scikit_learn_scores(features, y))[0] / 2)
    peer = f"PecanPy + scikit-learn, scaled up from {len(costs)} of the {GRID_EMBEDDINGS} embeddings"
    what = "The paper's full grid on mnist1000, Ray's start included"
    yield speedup(what, ours["seconds"], peer, np.mean(costs) * GRID_EMBEDDINGS, 100)


@case
def default_search():
    grids, searches, start = [full_grid(name) for name in SETS], [], ray_start_seconds()
    yield Result("Ray's start and stop, with an empty Tune trial on each core", f"{start:.1f} s")
    for name, grid in zip(SETS, grids, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            searches.append(found := search(name, folder, "--recipe", "paper", "--no-groups"))
        yield Result(
            f"Default search against the full grid, {name}",
            f"selection {found['selection_f1_micro']:.3f} against {grid['selection_f1_micro']:.3f}, "
            f"estimate {found['estimate_f1_micro']:.3f} against {grid['estimate_f1_micro']:.3f}, "
            f"{found['seconds'] - start:.0f} s against {grid['seconds'] - start:.0f} s",
        )

    def mean(results, field):
        return float(np.mean([result[field] for result in results]))

    for field in ("selection_f1_micro", "estimate_f1_micro"):
        ours, full = mean(searches, field), mean(grids, field)
        what = f"Default search: mean {field} (tuned)"
        yield Result(what, f"{ours:.3f} against the grid's {full:.3f}", "within 0.01", ours >= full - 0.01)
    seconds = (mean(results, "seconds") - start for results in (searches, grids))
    yield speedup("Default search, Ray's start excluded", next(seconds), "the full grid", next(seconds), 5)


@case
def tuning_gain():
    """The default search on every second set of the corpus, with one Ray for them all."""
    from benchmarks.corpus import corpus
    from featurenet_dist.engines.ray_cluster import ray_session
    from featurenet_dist.search import tune

    with ray_session(featurenet_dist.Settings()), tempfile.TemporaryDirectory() as folder:
        sets = list(corpus("classes", CORPUS_ROWS))[::2]
        results = [tune(s.X, s.y, Path(folder) / s.name, groups=s.groups, dashboard=False) for s in sets]
    for what, field in (("the untuned score", "untuned"), ("the defaults' own nested estimate", "untuned_nested")):
        gains = np.array([result.estimate - getattr(result, field) for result in results])
        yield Result(
            f"The nested estimate less {what}, {len(gains)} sets",
            f"{gains.mean():+.4f} in the mean; least {gains.min():+.3f}",
            "+0.005; none under -0.02",
            bool(gains.mean() >= 0.005 and gains.min() >= -0.02),
        )


def experiments(dimensions):
    from featurenet_dist.methods import make_method

    for name in (*SETS, "reuters_train"):
        (X, y), found = load(name), full_grid(name, dimensions)
        score, what = found["selection_f1_micro"], f"{name}, d = {dimensions}"
        target = PAPER_SCORES.get(name) if dimensions == 16 else None
        measured = f"{score:.3f} at {found['best_params']}; nested estimate {found['estimate_f1_micro']:.3f}"
        yield Result(f"{what}: selection score (tuned)", measured, str(target or ""), target and score >= target - 1e-9)
        graph = {"k": 30, "tau": 0.7} if name == "reuters_train" else {"k": 7, "tau": 0.7}
        untuned = evaluate(paper_features(X, n_components=dimensions, **graph), y).f1_micro
        yield Result(f"{what}: untuned, at {graph}", f"{untuned:.3f}")
        if name in PAPER_GAINS and dimensions == 16:
            method, gain = PAPER_GAINS[name]
            other = evaluate(make_method(method, dimensions).fit_transform(X), y).f1_micro
            measured = f"{score / other - 1:+.1%} over {other:.3f}; the paper reports {gain:+.1%}"
            yield Result(f"{what}: tuned FeatureNet against untuned {method}", measured)


@case
def paper_reuters():
    found = full_grid("reuters_train")
    score = found["selection_f1_micro"]
    measured = f"{score:.3f}; nested estimate {found['estimate_f1_micro']:.3f}"
    yield Result("The paper's search on Reuters, with even negatives", measured, "its 0.867", score >= 0.867)


@case
def paper_16():
    yield from experiments(16)


@case
def paper_32():
    yield from experiments(32)

"""The default recipe on the corpus: beside its peers, without each of its parts, and on spoiled and awkward data."""

import warnings
from collections import defaultdict
from contextlib import ExitStack
from functools import cache, partial
from unittest.mock import patch

import numpy as np
from scipy.stats import rankdata

from benchmarks import awkward
from benchmarks.corpus import corpus, logged
from benchmarks.harness import SCORE_C, Result, case, timed
from benchmarks.peers import umap_model
from featurenet_dist import FeatureNet
from featurenet_dist.evaluation import evaluate, evaluate_refitting
from featurenet_dist.recipes import graph_vectors
from featurenet_dist.steps.node2vec import Vectors

MOST_ROWS = 2000
warnings.filterwarnings("ignore", message=".*(unlike any|constant or empty|n_jobs|Graph is not fully connected)")


@cache
def sets():
    return list(corpus("classes", MOST_ROWS))


def folds_of(data):
    """Copies of a row may fall in different folds, as they did when the corpus's baselines were measured."""
    return {"groups": False if data.groups is None else data.groups, "C": SCORE_C}


def score(features, data):
    return np.mean([evaluate(features, data.y, seed=seed, **folds_of(data)).f1_micro for seed in range(2)])


def pca(X):
    from sklearn.decomposition import PCA

    return PCA(16, random_state=0).fit_transform(X)


def scores_of(embed):
    return np.array([score(embed(data), data) for data in sets()])


@cache
def ours():
    return scores_of(lambda data: FeatureNet().fit_transform(data.X))


def by_field(scores):
    fields = defaultdict(list)
    for data, value in zip(sets(), scores, strict=True):
        fields[data.field].append(value)
    return {field: np.mean(values) for field, values in fields.items()}


def worst(differences):
    return f"{np.min(differences):+.3f}, on {sets()[np.argmin(differences)].name}"


@case
def corpus_scores():
    baseline = scores_of(lambda data: pca(logged(data.dense)))
    raw, ranks = scores_of(lambda data: pca(data.dense)), scores_of(lambda data: pca(rankdata(data.dense, axis=0)))
    peers = f"PCA {raw.mean():.3f}, logged PCA {baseline.mean():.3f}, PCA of column ranks {ranks.mean():.3f}"
    yield Result(f"Mean of the {len(sets())} sets", f"{ours().mean():.3f}; {peers}", "0.885", ours().mean() >= 0.885)
    leads = by_field(ours() - baseline)
    measured = ", ".join(f"{field} {lead:+.3f}" for field, lead in leads.items())
    yield Result("Each field against logged PCA", measured, "−0.005", min(leads.values()) >= -0.005)
    gaps = ours() - baseline
    yield Result("The worst set against logged PCA", worst(gaps), "−0.05", gaps.min() >= -0.05)


@case
def corpus_umap():
    for data in sets()[:2]:  # compile both
        umap_model().fit(data.dense)
        FeatureNet().fit(data.X)
    ratios, scores = [], []
    for data in sets():
        repeats = 3 if len(data.y) < 500 else 1
        peer, layout = timed(partial(umap_model().fit_transform, logged(data.dense)), repeats)
        ratios.append(peer / timed(partial(FeatureNet().fit_transform, data.X), repeats=3)[0])
        scores.append(score(layout, data))
    yield Result("UMAP of logged data", f"{np.mean(scores):.3f}")
    slowest = f"{min(ratios):.1f}x a warm UMAP, on {sets()[np.argmin(ratios)].name}"
    slowest += f"; {sum(ratio < 2 for ratio in ratios)} sets are under 2x"
    yield Result("Speed, at the least", slowest, "2x", min(ratios) >= 2)
    yield Result("Speed, in the mean", f"{np.mean(ratios):.1f}x a warm UMAP", "5x", np.mean(ratios) >= 5)


@case
def corpus_new_rows():
    placed = np.mean([evaluate_refitting(FeatureNet, data.X, data.y, **folds_of(data)).f1_micro for data in sets()])
    measured = f"{placed:.3f}; with all rows in the fit {ours().mean():.3f}"
    yield Result("Test folds through `transform`", measured, "within 0.007", placed >= ours().mean() - 0.007)


def without_skip_gram(vectors_of):
    def blank(*arguments):
        return Vectors(np.zeros_like(vectors_of(*arguments).table))

    return blank


@case
def ablation():
    variants = {
        "The same views with no graph": ({"graph_weight": 0}, {}),
        "Components averaged over neighbours, but no walks or skip-gram": (
            {},
            {"recipes.graph_vectors": without_skip_gram(graph_vectors)},
        ),
        "Skip-gram alone": ({"graph_weight": 1000}, {}),
        "The graph always trusted": ({"graph_weight": 0.8}, {}),
        "No averaging over neighbours": ({}, {"steps.rules.BORROWED": 0}),
        "No noise taken off the components": ({}, {"steps.rules.NOISE_SHARE": 0}),
        "No whitening": ({"whiten": 0}, {}),
        "Ranks alone": ({}, {"steps.ranks_and_logs.LOG_WEIGHTS": (1e-6, 1e-6)}),
        "Logarithms alone": ({}, {"steps.ranks_and_logs.LOG_WEIGHTS": (1e6, 1e6)}),
        "Raw values alone": ({"scaling": "linear"}, {}),
        "No division by depth": ({}, {"steps.depth.MOST_POWER": 0}),
    }
    yield Result("The default recipe", f"{ours().mean():.3f}")
    for what, (settings, constants) in variants.items():
        with ExitStack() as patches:
            for name, value in constants.items():
                patches.enter_context(patch(f"featurenet_dist.{name}", value))
            changes = scores_of(lambda data, settings=settings: FeatureNet(**settings).fit_transform(data.X)) - ours()
        fields = by_field(changes)
        without_one = [np.mean(changes[[data.field != field for data in sets()]]) for field in fields]
        most = min(fields, key=fields.get)
        measured = (
            f"{changes.mean():+.3f} ({min(without_one):+.3f} to {max(without_one):+.3f}); {most} {fields[most]:+.3f}"
        )
        yield Result(what, measured, *(("−0.015", changes.mean() <= -0.015) if "no graph" in what else ()))


@case
def corpus_spoiled():
    spoilers = {
        "Three cells of 999999": partial(awkward.with_cells, value=999_999),
        "Three cells of −0.001": partial(awkward.with_cells, value=-0.001),
        "Three cells of 0.5": partial(awkward.with_cells, value=0.5),
        "A column of noise, 10,000 times the loudest": awkward.with_loud_column,
    }
    for what, spoil in spoilers.items():
        changes = scores_of(lambda data, spoil=spoil: FeatureNet().fit_transform(spoil(data.dense))) - ours()
        yield Result(what, f"{changes.mean():+.3f}; at worst {worst(changes)}", "−0.02", changes.min() > -0.02)
    changes = scores_of(lambda data: FeatureNet(random_state=1).fit_transform(data.X)) - ours()
    yield Result("Clean data and another seed", f"{changes.mean():+.3f}; at worst {worst(changes)}")


@case
def corpus_refit():
    changes = np.array([awkward.change_on_refit(FeatureNet, data.X, data.y) for data in sets()])
    measured = f"{changes.mean():+.3f}; at worst {worst(changes)}"
    yield Result("A classifier of one fit, on a refit without the first row", measured, "−0.03", changes.min() > -0.03)


@case
def awkward_data():
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_rand_score
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import scale

    def beside_pca(what, X, y, peer_input):
        own, peer = (evaluate(each, y, C=SCORE_C).f1_micro for each in (FeatureNet().fit_transform(X), pca(peer_input)))
        return Result(what, f"{own:.3f}; PCA {peer:.3f}", "within 0.01", own >= peer - 0.01)

    X, y = awkward.clear_classes(1000, 4300)
    yield beside_pca("Ten classes and a cell of 999999; PCA without it", awkward.with_cells(X, 999_999, 1), y, X)
    yield beside_pca("Ten classes and a loud column; PCA without it", awkward.with_loud_column(X), y, X)
    for n in (5000, 50_000):
        X, y = awkward.mixed_units(n)
        yield beside_pca(f"{n} rows in mixed units; PCA of standardised columns", X, y, scale(X))

    X, y, _ = awkward.counts_of_varied_depth(600, 1000)
    features = FeatureNet().fit_transform(awkward.with_cells(awkward.with_cells(X, 0.5), -0.001, 1))
    agreement = adjusted_rand_score(y, KMeans(4, n_init=5, random_state=0).fit_predict(features))
    yield Result(
        "Counts with fractional and negative cells: ARI of k-means", f"{agreement:.2f}", "0.99", agreement > 0.99
    )

    X, is_rare = awkward.rare_group(60_000)
    features = FeatureNet().fit_transform(X)
    nearest = NearestNeighbors(n_neighbors=10).fit(features).kneighbors(features[is_rare], return_distance=False)
    share = is_rare[nearest].mean()
    yield Result("40 adjacent rows of 60,000: their share of their neighbours", f"{share:.2f}", "0.99", share > 0.99)

    for data in corpus("targets", MOST_ROWS):
        if data.field == "spectra":
            own, peer = (ridge_r2(each, data.y) for each in (FeatureNet().fit_transform(data.X), pca(data.dense)))
            yield Result(
                f"R² of a ridge on {data.name}", f"{own:.3f}; PCA {peer:.3f}", "within 0.01", own >= peer - 0.01
            )


def ridge_r2(features, y):
    from sklearn.linear_model import RidgeCV
    from sklearn.metrics import r2_score
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.preprocessing import scale

    ridge, folds = RidgeCV(np.logspace(-4, 3, 15)), KFold(10, shuffle=True, random_state=0)
    return r2_score(y, cross_val_predict(ridge, scale(features.astype(np.float64)), y, cv=folds))

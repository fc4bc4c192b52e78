import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from featurenet_dist.errors import InputError
from featurenet_dist.evaluation import evaluate, evaluate_links
from featurenet_dist.evaluation.links import hold_out_links
from featurenet_dist.evaluation.multilabel import label_folds, out_of_fold_labels, score_labels
from featurenet_dist.io import Dataset
from featurenet_dist.search.given_graphs import GraphProblem
from featurenet_dist.search.space import Space


def test_several_labels_score_as_in_scikit_learn():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(400, 8))
    Y = X[:, :5] + generator.normal(size=(400, 5)) > np.linspace(0, 1.5, 5)
    folds, predicted = label_folds(Y, None, 3, 0), np.zeros_like(Y)
    for fold in range(3):
        train, test = (folds >= 0) & (folds != fold), np.flatnonzero(folds == fold)
        model = make_pipeline(StandardScaler(), OneVsRestClassifier(LogisticRegression())).fit(X[train], Y[train])
        for row, margins in zip(test, model.decision_function(X[test]), strict=True):
            predicted[row, np.argsort(-margins)[: Y[row].sum()]] = True
    score = evaluate(X, Y, C=1, n_folds=3)
    assert score.f1_micro == pytest.approx(f1_score(Y, predicted, average="micro"), abs=0.005)
    assert score.f1_macro == pytest.approx(f1_score(Y, predicted, average="macro"), abs=0.005)
    assert score == evaluate(X, [set(np.flatnonzero(row)) for row in Y], C=1, n_folds=3)
    shuffled = evaluate(generator.permutation(X), sp.csr_array(Y), n_folds=3)
    assert shuffled.f1_micro < shuffled.baseline_f1_micro + 0.03 < score.f1_micro - 0.1


def test_hidden_links_are_gone_and_the_other_pairs_were_never_linked(communities):
    graph = communities[0]
    held = hold_out_links(graph, 0.9, 0)
    assert np.array_equal(graph[*held.pairs.T], held.is_link)
    assert not held.remaining[*held.pairs.T].any() and not held.remaining[*held.pairs.T[::-1]].any()
    assert held.remaining.nnz == graph.nnz - len(held.pairs)
    assert len(np.unique(held.pairs, axis=0)) == len(held.pairs) and (held.pairs[:, 0] < held.pairs[:, 1]).all()
    assert connected_components(held.remaining)[0] == connected_components(graph)[0]
    with pytest.raises(InputError, match="Only 0 of"):
        hold_out_links(sp.eye_array(50, k=1, format="csr"), 0.2, 0)


def test_links_are_predicted_only_where_there_is_structure(communities):
    assert evaluate_links(communities[0], n_components=8, n_walks=20).auc > 0.75
    random = sp.random_array((400, 400), density=0.02, rng=0)
    assert evaluate_links(random, directed=False, n_components=8, n_walks=20).auc < 0.58


def test_a_search_scores_label_sets_as_evaluate_would_on_its_folds(communities):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(240, 6))
    Y = X[:, :4] + generator.normal(size=(240, 4)) > 0.3
    problem = GraphProblem.of(Dataset(communities[0]), Y, Space.of({"recipe": "node2vec", "C": 1}), 4, None)
    found = problem.make_judge(problem.design, "f1_micro", True, True).score(X, 1).best
    folds = np.full(240, -1)
    folds[np.nonzero(Y)[0]] = problem.design.folds
    expected = score_labels(out_of_fold_labels(X, Y, folds, [1], 1)[0], Y, folds, 1)
    assert (found["f1_micro"], found["f1_macro"]) == pytest.approx((expected.f1_micro, expected.f1_macro))

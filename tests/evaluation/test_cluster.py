import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from featurenet_dist.errors import InputError
from featurenet_dist.evaluation.cluster import cluster_agreement


@pytest.fixture
def blobs():
    return make_blobs(300, centers=[[0, 0], [20, 0], [0, 20]], random_state=0)


def test_blobs_agree_with_their_labels_and_not_with_shuffled_ones(blobs):
    X, y = blobs
    true, shuffled = cluster_agreement(X, y), cluster_agreement(X, np.random.default_rng(0).permutation(y))
    assert true["clusters"] == 3 and true["ari"] > 0.6 and true["ami"] > 0.6
    assert abs(shuffled["ari"]) < 0.03 and abs(shuffled["ami"]) < 0.03
    assert shuffled["eps"] == true["eps"]
    assert cluster_agreement(1e6 * X, y)["ari"] == true["ari"]


def test_merging_copies_gives_what_plain_dbscan_does(blobs):
    X, y = blobs[0].round(), blobs[1]
    clusters = DBSCAN(1.1, min_samples=20).fit_predict(X)
    result = cluster_agreement(X, y, eps=1.1, min_samples=20)
    assert result["ari"] == pytest.approx(adjusted_rand_score(y, clusters))
    assert result["noise"] == np.mean(clusters < 0) > 0


def test_many_copies_of_a_few_rows():
    y = np.arange(60_000) % 3
    assert cluster_agreement(np.eye(3)[y], y)["ari"] == 1


def test_unlabelled_rows_are_not_scored(blobs):
    X, y = blobs
    assert cluster_agreement(X, [None if row % 2 else label for row, label in enumerate(y)], eps=5)["ari"] == 1


def test_refusals(blobs):
    X, y = blobs
    with pytest.raises(InputError, match="Choose from: dbscan"):
        cluster_agreement(X, y, "kmeans")
    with pytest.raises(InputError, match="299 labels for 300 rows"):
        cluster_agreement(X, y[1:])
    with pytest.raises(InputError, match="the 5 rows"):
        cluster_agreement(X[:5], y[:5])

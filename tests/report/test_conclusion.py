import numpy as np
import pytest

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=(300, 8))


def test_a_win_a_loss_and_a_draw_against_pca(report, digits):
    def concluded(**arguments):
        written = report(labels=digits.labels, **arguments)
        assert written.summary["conclusion"] in written.html
        return written.summary["conclusion"]

    assert concluded(X=NOISE).startswith("The features beat PCA by more than noise")
    assert concluded(X=digits.X, features=NOISE).startswith("PCA beats the features")
    assert concluded(X=digits.X).startswith("The features and PCA differ by no more than noise")
    assert "no better than always naming the largest class" in concluded(X=NOISE, features=NOISE)


@pytest.mark.parametrize(
    ("shift", "confounded", "said"),
    [(0, False, "Batch does not drive"), (100, False, "Batch drives the map"), (0, True, "is confounded with")],
)
def test_the_batch_is_judged(report, digits, shift, confounded, said):
    batch = digits.labels < 5 if confounded else np.random.default_rng(1).integers(2, size=300)
    written = report(features=digits.features + shift * batch[:, None], labels=digits.labels, batch=batch)
    assert said in written.summary["conclusion"]
    assert ('class="card warning"' in written.html) == bool(shift or confounded)


def test_shuffled_data_has_no_communities(report, digits):
    assert report(X=digits.X).summary["communities"] >= 8
    summary = report(X=np.random.default_rng(0).permuted(digits.X, axis=0), features=NOISE).summary
    assert summary["communities"] == 1
    assert "no communities" in summary["conclusion"]
    assert "cannot be told from noise" in report(features=NOISE).summary["conclusion"]

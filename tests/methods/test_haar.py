import numpy as np
import pytest
import scipy.sparse as sp

from featurenet_dist.errors import InputError
from featurenet_dist.methods.haar import IMAGES_PER_TASK, HaarFeatures


@pytest.mark.parametrize(
    ("shape", "dtype", "form"),
    [((28, 28), np.uint8, np.asarray), ((9, 31), np.int16, sp.csr_array), ((2, 3), float, np.asfortranarray)],
)
def test_features_are_direct_sums(rng, shape, dtype, form):
    images = rng.integers(256, size=(IMAGES_PER_TASK + 3, *shape))
    X = form(images.reshape(len(images), -1).astype(dtype))
    haar = HaarFeatures(shape, n_rectangles=20, n_jobs=2).fit(X)
    expected = []
    for top, left, height, width in haar.rectangles_:
        patch = images[:, top : top + height, left : left + width]
        for axis in (2, 1):
            expected.append(np.subtract(*np.split(patch, 2, axis)).sum(axis=(1, 2)))
    np.testing.assert_array_equal(haar.transform(X), np.transpose(expected))


def test_rectangles_are_seeded_and_of_the_stated_size():
    first, again, other = (HaarFeatures(random_state=seed).fit(np.ones((1, 784))) for seed in (0, 0, 1))
    top, left, height, width = first.rectangles_.T
    assert (height * width).min() >= 130 and (height * width).max() <= 170
    assert min(top.min(), left.min()) == 0 and max((top + height).max(), (left + width).max()) == 28
    assert np.array_equal(first.rectangles_, again.rectangles_)
    assert not np.array_equal(first.rectangles_, other.rectangles_)
    np.testing.assert_array_equal(first.transform(np.ones((1, 784))), np.zeros((1, 200)))


@pytest.mark.parametrize("shape", [None, (5, 5), (1, 30), 30, "5x6"])
def test_a_wrong_shape_names_the_option(shape):
    with pytest.raises(InputError, match=r"30 values.*image_shape=28,28"):
        HaarFeatures(shape).fit(np.ones((3, 30)))

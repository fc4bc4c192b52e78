"""gensim's Word2Vec on the same walks: the reference for quality."""

from collections.abc import Iterable

import numpy as np

from featurenet_dist.errors import require_library
from featurenet_dist.skipgram.native import NEGATIVES, NOISE_POWER


def train_with_gensim(
    shards: Iterable[np.ndarray],
    visits: np.ndarray,
    *,
    d: int,
    window: int,
    total_walks: int,
    seed: int,
    negative: int = NEGATIVES,
    ns_exponent: float = NOISE_POWER,
) -> np.ndarray:
    """The input and output vectors, shape (2, nodes, d). On more than one worker they would vary from run to run."""
    require_library("gensim", "The gensim trainer", "Python 3.14", "Use the default trainer, or an older Python.")
    from gensim.models import Word2Vec

    # gensim's default subsampling would discard most of a small graph's corpus.
    model = Word2Vec(
        vector_size=d,
        window=window,
        sg=1,
        negative=negative,
        ns_exponent=ns_exponent,
        sample=0,
        min_count=0,
        workers=1,
        seed=seed,
    )
    model.build_vocab_from_freq(dict(enumerate(visits.tolist())))
    sentences = _Once(walk[walk >= 0].tolist() for walks in shards for walk in walks)
    model.train(sentences, total_examples=total_walks, epochs=1)
    sentences.raise_failure()
    order = [model.wv.key_to_index[node] for node in range(len(visits))]
    return np.stack([model.wv.vectors[order], model.syn1neg[order]])


class _Once:
    """gensim refuses a generator, though one epoch reads it once, and would wait for ever if it raised."""

    def __init__(self, sentences: Iterable[list[int]]) -> None:
        self._sentences = sentences
        self._failure: Exception | None = None

    def __iter__(self) -> Iterable[list[int]]:
        try:
            yield from self._sentences
        except Exception as failure:
            self._failure = failure

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure

"""The table of methods. Adding one takes a transformer and one entry here."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from featurenet_dist.errors import FeatureNetError, InputError, import_extra, suggestion
from featurenet_dist.progress import log


@dataclass(frozen=True)
class Method:
    summary: str
    #: The transformer's class, as "module:name". A module that starts with a dot is in this package.
    home: str
    defaults: Mapping[str, Any] = field(default_factory=dict)
    #: Whether `fit` reads the labels, so that it must never see those of the rows it is scored on.
    uses_labels: bool = False
    #: Peak memory for each pair of rows and for each cell, to refuse a job before a library exhausts the machine.
    bytes_per_pair: int = 0
    bytes_per_cell: int = 0
    #: The optional extra that installs it.
    extra: str | None = None

    @property
    def installed(self) -> bool:
        return self.extra is None or find_spec(self.home.partition(":")[0]) is not None

    @property
    def takes_settings(self) -> bool:
        """Whether it is FeatureNet itself, whose parameters are the fields of `Settings`."""
        return self.home.startswith("featurenet_dist:")


METHODS: dict[str, Method] = {
    "featurenet": Method("FeatureNet", "featurenet_dist:FeatureNet"),
    "featurenet-paper": Method("the paper's recipe", "featurenet_dist:FeatureNet", {"recipe": "paper"}),
    "featurenet-supervised": Method("FeatureNet with labels", "featurenet_dist:SupervisedFeatureNet", uses_labels=True),
    "raw": Method("the unreduced data", "sklearn.preprocessing:FunctionTransformer"),
    "pca": Method("principal components", "sklearn.decomposition:PCA"),
    "ppca": Method("probabilistic PCA", ".ppca:ProbabilisticPCA"),
    "kpca-poly": Method("polynomial kernel PCA", ".kernel_pca:ScaledKernelPCA", {"kernel": "poly"}, bytes_per_pair=24),
    "kpca-gaussian": Method("Gaussian kernel PCA", ".kernel_pca:ScaledKernelPCA", {"kernel": "rbf"}, bytes_per_pair=24),
    "lda": Method("linear discriminant analysis", ".discriminant:LDA", uses_labels=True, bytes_per_cell=48),
    "pls": Method("partial least squares (PLS-DA)", ".discriminant:PLSDA", uses_labels=True, bytes_per_cell=32),
    "isomap": Method("Isomap", "sklearn.manifold:Isomap", {"n_neighbors": 12}, bytes_per_pair=32),
    "spectral": Method("spectral embedding", "sklearn.manifold:SpectralEmbedding", {"n_neighbors": 12}),
    "umap": Method("UMAP", "umap:UMAP", {"metric": "correlation"}, extra="umap"),
    "tsne": Method("t-SNE", ".sne:TSNE", bytes_per_pair=4),
    "sne": Method("stochastic neighbour embedding", ".sne:SNE", bytes_per_pair=4),
    "spe": Method("stochastic proximity embedding", ".spe:SPE"),
    "autoencoder": Method("a deep autoencoder", ".autoencoder:Autoencoder"),
    "ndr": Method("NDR mapping, reconstructed", ".ndr:NDRMapping"),
    "chi2": Method("the best columns by chi-squared", ".selection:Chi2Selector", uses_labels=True),
    "mutual-info": Method(
        "the best columns by mutual information", ".mutual_info:MutualInfoSelector", uses_labels=True
    ),
    "l1": Method("the best columns by L1 regression", ".l1:L1Selector", uses_labels=True),
    "haar": Method("Haar features of images", ".haar:HaarFeatures"),
}

#: The paper's recipe and the ten methods that the paper sets against it.
PAPER_METHODS = (
    *("featurenet-paper", "pca", "ppca", "kpca-poly", "kpca-gaussian", "lda"),
    *("spe", "autoencoder", "sne", "tsne", "isomap"),
)
QUICK_METHODS = ("featurenet", "pca", "kpca-gaussian", "isomap", "spectral", "lda", "pls")
#: Beyond either size, only the first two of the quick methods stay quick.
MOST_QUICK_ROWS, MOST_QUICK_CELLS = 3000, 3_000_000


def choose_methods(names: str | Iterable[str] | None, shape: tuple[int, int]) -> list[str]:
    """Names from a list or a comma-separated text, with `all` and `paper` expanded. `None` means the quick ones."""
    if names is None:
        if shape[0] <= MOST_QUICK_ROWS and shape[0] * shape[1] <= MOST_QUICK_CELLS:
            return list(QUICK_METHODS)
        log.info("Other methods than featurenet and pca are slow on %d × %d. Ask for them with --methods.", *shape)
        return list(QUICK_METHODS[:2])
    sets = {"all": tuple(METHODS), "paper": PAPER_METHODS}
    words = [word.strip().lower() for word in (names.split(",") if isinstance(names, str) else names)]
    chosen = list(dict.fromkeys(name for word in words for name in sets.get(word, (word,))))
    for name in chosen or [""]:
        find_method(name)
    return chosen


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"Unknown method {name!r}. {suggestion(name, METHODS)}")
    return METHODS[name]


def make_method(name: str, n_components: int = 16, random_state: int = 0, n_jobs: int = -1, **options: Any) -> Any:
    """Make one of the methods that `compare` scores.

    Parameters
    ----------
    name : str
        Such as "pca" or "tsne".
    n_components, random_state, n_jobs : int
        Each goes to the method if it has that parameter.
    **options
        The method's own parameters.

    Returns
    -------
    An unfitted scikit-learn transformer.
    """
    method = find_method(name)
    module, _, class_name = method.home.partition(":")
    home = import_extra(module, method.extra, method.summary) if method.extra else import_module(module, __package__)
    transformer = getattr(home, class_name)()
    known = transformer.get_params(deep=False)
    for option in options:
        if option not in known:
            raise InputError(f"{name} has no option {option!r}. {suggestion(option, known)}")
    shared = {"n_components": n_components, "random_state": random_state, "n_jobs": n_jobs}
    shared = {key: value for key, value in shared.items() if key in known}
    return transformer.set_params(**{**shared, **method.defaults, **options})


def check_memory(name: str, transformer: Any, shape: tuple[int, int], memory: int | None = None) -> None:
    """Refuse a method whose largest arrays alone exceed `memory` bytes, or what the machine has."""
    from featurenet_dist.budget import require_memory

    method, (n_rows, n_columns) = find_method(name), shape
    approximates = hasattr(transformer, "is_exact") and not transformer.is_exact(n_rows)
    needed = n_rows * ((0 if approximates else n_rows) * method.bytes_per_pair + n_columns * method.bytes_per_cell)
    require_memory(needed, f"{name} on {n_rows} × {n_columns}", "Use fewer rows or another method.", memory)


def fit_method(
    name: str, X: Any, labels: Any = None, *, memory: int | None = None, impute: str | None = None, **parameters: Any
) -> tuple[Any, Any]:
    """Fit a method, given `make_method`'s parameters, and return the transformer and the features of every row.

    A method that uses labels learns from the rows that have one. A library's refusal becomes an `InputError`.
    """
    from featurenet_dist.methods.base import dense, finite, make_imputer
    from featurenet_dist.rows import as_rows, in_memory
    from featurenet_dist.targets import encode, require_classes

    transformer, method = make_method(name, **parameters), METHODS[name]
    if method.uses_labels and labels is None:
        raise InputError(f"{name} learns from labels, and there are none. Give them with --labels.")
    check_memory(name, transformer, as_rows(X).shape, memory)
    X = make_imputer().fit_transform(in_memory(X)) if impute else finite(X)
    try:
        if not method.uses_labels:
            return transformer, dense(transformer.fit_transform(X))
        require_classes(labels)
        codes = encode(labels)
        return transformer, transformer.fit(X[codes >= 0], codes[codes >= 0]).transform(X)
    except FeatureNetError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} cannot use this data or these options: {error}") from error


def parse_options(words: Iterable[str] | None) -> dict[str, Any]:
    """Read `--option` words such as `perplexity=20`, `image_shape=28,28` or `metric=cosine`."""
    options = {}
    for word in words or ():
        name, equals, text = word.partition("=")
        if not (name and equals):
            raise InputError(f"Cannot read the option {word!r}. Write it as NAME=VALUE, such as perplexity=20.")
        try:
            options[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            options[name] = {"true": True, "false": False}.get(text, text)
    return options

"""What people publish about predictions, from the pooled out-of-fold ones."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from featurenet_dist.evaluation.intervals import Draws, Interval
from featurenet_dist.evaluation.predictions import Predictions

#: With more classes than these, the printed text leaves the confusion matrix, and then the classes, to --json.
MAX_CONFUSION_SHOWN, MAX_CLASSES_SHOWN = 6, 12


@dataclass(frozen=True)
class ClassMetrics:
    """How well classes were predicted. docs/evaluation.md defines each field.

    `confusion[i][j]` counts the rows of `classes[i]` that were taken for `classes[j]`.
    """

    accuracy: float
    balanced_accuracy: float
    f1_macro: float
    #: None without probabilities, or with one class among the scored rows.
    auc: float | None
    majority_rate: float
    #: 95% confidence intervals of the first four.
    intervals: dict[str, Interval]
    classes: list[str]
    #: For each class: its `n` rows, `precision`, `recall`, `specificity`, `f1` and `auc`. None where undefined.
    per_class: dict[str, dict[str, Any]]
    confusion: list[list[int]]
    n_scored: int

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"intervals": {name: list(ends) for name, ends in self.intervals.items()}}

    def describe(self) -> str:
        return "\n".join([*self.headlines(), *self.class_table()])

    def headlines(self) -> list[str]:
        n_present = sum(result["n"] > 0 for result in self.per_class.values())
        guesses = {
            "accuracy": f"the majority class gives {self.majority_rate:.3f}",
            "balanced_accuracy": f"chance gives {1 / n_present:.3f}",
            "auc": "chance gives 0.500",
        }
        return [_headline(self, name, guesses.get(name)) for name in self.intervals]

    def class_table(self) -> list[str]:
        if len(self.classes) > MAX_CLASSES_SHOWN:
            return [f"--json has the results for each of the {len(self.classes)} classes."]
        rates = ("precision", "recall", "f1", "auc")
        table = [["class", "rows", *rates]]
        for name, result in self.per_class.items():
            shown = ["" if result[rate] is None else f"{result[rate]:.3f}" for rate in rates]
            table.append([name, str(result["n"]), *shown])
        if len(self.classes) <= MAX_CONFUSION_SHOWN:
            for line, counts in zip(table, [[f"as {name}" for name in self.classes], *self.confusion], strict=True):
                line += map(str, counts)  # type: ignore[call-overload]
        return aligned(table)


@dataclass(frozen=True)
class TargetMetrics:
    """How well a continuous target was predicted. `baseline_rmse` is that of always giving its mean."""

    r2: float
    rmse: float
    mae: float
    baseline_rmse: float
    #: 95% confidence intervals of the first three.
    intervals: dict[str, Interval]
    n_scored: int

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"intervals": {name: list(ends) for name, ends in self.intervals.items()}}

    def describe(self) -> str:
        guesses = {"r2": "the mean gives 0", "rmse": f"the mean gives {self.baseline_rmse:.4g}"}
        forms = {"r2": ".3f", "rmse": ".4g", "mae": ".4g"}
        return "\n".join(_headline(self, name, guesses.get(name), form) for name, form in forms.items())


def class_metrics(predictions: Predictions) -> ClassMetrics:
    """Accuracy, balanced accuracy, F1 and AUC with their intervals, and the results for each class."""
    assert predictions.classes is not None
    truth, predicted, draws = _scored(predictions)
    names, n = [str(name) for name in predictions.classes], len(truth)
    confusion = np.bincount(truth * len(names) + predicted, minlength=len(names) ** 2).reshape(len(names), -1)
    sizes, called, hits = confusion.sum(axis=1), confusion.sum(axis=0), np.diagonal(confusion)
    right, present = truth == predicted, np.flatnonzero(sizes)
    recall, f1 = _ratio(hits, sizes), _ratio(2 * hits, sizes + called)
    f1_step = _ratio(f1, sizes + called)
    f1_influence = 2 * right / (sizes + called)[truth] - f1_step[truth] - f1_step[predicted]
    # Each metric, and every row's influence on it.
    found = {
        "accuracy": (right.mean(), (right - right.mean()) / n),
        "balanced_accuracy": (np.nanmean(recall), (right - recall[truth]) / sizes[truth] / len(present)),
        "f1_macro": (np.nanmean(f1), f1_influence / np.count_nonzero(sizes + called)),
    }
    aucs = np.full(len(names), np.nan)
    if predictions.probabilities is not None and len(present) > 1:
        influence, scored = np.zeros(n), predictions.scored
        for label in present:
            aucs[label], own = auc_with_influence(predictions.probabilities[scored, label], truth == label)
            influence += own / len(present)
        found["auc"] = (np.nanmean(aucs), influence)

    # A mean over classes is as uncertain as its smallest classes make it.
    trials = dict.fromkeys(found, len(present) ** 2 / np.sum(1 / sizes[present])) | {"accuracy": n}
    rates = {"precision": _ratio(hits, called), "recall": recall, "f1": f1, "auc": aucs}
    rates["specificity"] = 1 - _ratio(called - hits, n - sizes)
    return ClassMetrics(
        accuracy=float(right.mean()),
        balanced_accuracy=float(np.nanmean(recall)),
        f1_macro=float(np.nanmean(f1)),
        auc=float(found["auc"][0]) if "auc" in found else None,
        majority_rate=float(sizes.max() / n),
        intervals={
            name: draws.of_share(float(value), own, trials[name], at_most=name != "auc")
            for name, (value, own) in found.items()
        },
        classes=names,
        per_class={
            name: {"n": int(sizes[label])} | {rate: _or_none(values[label]) for rate, values in rates.items()}
            for label, name in enumerate(names)
        },
        confusion=confusion.tolist(),
        n_scored=n,
    )


def auc_with_influence(scores: np.ndarray, is_positive: np.ndarray) -> tuple[float, np.ndarray]:
    """The area under the ROC curve, and each row's influence on it (DeLong and others, 1988). A tie counts half."""
    _, levels = np.unique(scores, return_inverse=True)
    positives, negatives = (np.bincount(levels, side) / side.sum() for side in (is_positive, ~is_positive))
    negatives_below = np.cumsum(negatives) - negatives / 2
    positives_above = 1 - np.cumsum(positives) + positives / 2
    auc = float(np.clip(positives @ negatives_below, 0, 1))
    as_positive = (negatives_below[levels] - auc) / is_positive.sum()
    as_negative = (positives_above[levels] - auc) / (~is_positive).sum()
    return auc, np.where(is_positive, as_positive, as_negative)


def target_metrics(predictions: Predictions) -> TargetMetrics:
    """R², RMSE and the mean absolute error, with their intervals."""
    measured, predicted, draws = _scored(predictions)
    errors, spreads = np.abs(predicted - measured), (measured - measured.mean()) ** 2
    squared, variance = float(np.mean(errors**2)), float(spreads.mean())
    unexplained = squared / variance if variance else float(squared > 0)
    low, high = draws.of_positive(unexplained, _shares(errors**2) - _shares(spreads))
    rmse, mae, even = squared**0.5, float(errors.mean()), 1 / len(errors)
    intervals = {
        "r2": (1 - high, 1 - low),
        "rmse": draws.of_positive(rmse, (_shares(errors**2) - even) / 2),
        "mae": draws.of_positive(mae, _shares(errors) - even),
    }
    return TargetMetrics(1 - unexplained, rmse, mae, variance**0.5, intervals, len(errors))


def advantage(first: Predictions, second: Predictions) -> tuple[float, float, float]:
    """By how much the first method's accuracy or R² exceeds the second's on the same rows, and its 95% interval."""
    truth, ours, draws = _scored(first)
    theirs = second.predicted[first.scored]
    if first.classes is None:
        gains = ((theirs - truth) ** 2 - (ours - truth) ** 2) / (truth.var() or 1.0)
    else:
        gains = (ours == truth).astype(float) - (theirs == truth)
    return float(gains.mean()), *draws.of_mean(gains)


def aligned(table: list[list[str]]) -> list[str]:
    """Lines with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip() for line in table]


def _headline(metrics: ClassMetrics | TargetMetrics, name: str, guess: str | None, form: str = ".3f") -> str:
    low, high = metrics.intervals[name]
    width = max(map(len, metrics.intervals))
    line = f"{name:{width}}  {getattr(metrics, name):{form}}  (95% interval {low:{form}} to {high:{form}}"
    return f"{line}; {guess})" if guess else f"{line})"


def _scored(predictions: Predictions) -> tuple[np.ndarray, np.ndarray, Draws]:
    scored = predictions.scored
    groups = None if predictions.groups is None else np.asarray(predictions.groups)[scored]
    return predictions.truth[scored], predictions.predicted[scored], Draws(groups, int(scored.sum()))


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


def _shares(values: np.ndarray) -> np.ndarray:
    return values / values.sum() if values.any() else np.full(len(values), 1 / len(values))


def _or_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)

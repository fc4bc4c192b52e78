"""The sentences that open the page."""

import math
from dataclasses import dataclass

from featurenet_dist.communities.partition import Communities
from featurenet_dist.report.scores import Scores

#: How much of the way from a baseline's accuracy to 1 the batch's score must go to drive the map, and to show in it.
DRIVES, SHOWS = 0.5, 0.15
#: Hennig (2007) trusts no cluster whose stability is lower.
STABLE = 0.6


@dataclass(frozen=True)
class Conclusion:
    text: str
    #: Whether the batch may mislead the reader.
    warns: bool


def conclude(
    scores: Scores | None, batch_scores: Scores | None, confounded: bool, communities: Communities, tested: bool
) -> Conclusion:
    """`tested` says whether the data was at hand, to tell communities from noise."""
    of_batch, warns = _of_batch(batch_scores, confounded)
    of_communities = _of_communities(communities, tested)
    second = f"{of_batch}; {of_communities}" if of_batch else of_communities[0].upper() + of_communities[1:]
    return Conclusion(f"{_of_labels(scores)}. {second}.", warns)


def _of_labels(scores: Scores | None) -> str:
    if scores is None or "FeatureNet" not in scores.by_method:
        return "There are no labels to compare the features with PCA on" if scores is None else "No score can be given"
    ours, pca = scores.by_method["FeatureNet"], scores.by_method.get("PCA")
    if scores.guess is None:
        measure, at_chance = "R²", ours.metrics.intervals["r2"][0] <= 0
        what, against_guess = "the target", f"its mean does (R² {ours.value:.3f})"
    else:
        measure, at_chance = "accuracy", ours.metrics.intervals["accuracy"][0] <= scores.guess
        what = "the labels"
        against_guess = f"always naming the largest class ({ours.value:.3f} against {scores.guess:.3f})"
    if pca is None or scores.advantage is None:
        better = "no better" if at_chance else "better"
        return f"The features predict {what} {better} than {against_guess}; PCA was not scored"
    _, least_lead, most_lead = scores.advantage
    figures = f"({measure} {ours.value:.3f} against {pca.value:.3f})"
    if most_lead < 0:
        return f"PCA beats the features by more than noise ({measure} {pca.value:.3f} against {ours.value:.3f})"
    if at_chance:
        return f"The features do not beat PCA, and predict {what} no better than {against_guess}"
    if least_lead > 0:
        return f"The features beat PCA by more than noise {figures}"
    return f"The features and PCA differ by no more than noise {figures}"


def _of_batch(scores: Scores | None, confounded: bool) -> tuple[str, bool]:
    if scores is None or scores.guess is None or "FeatureNet" not in scores.by_method:
        return "", False
    ours, by_labels = scores.by_method["FeatureNet"], scores.by_method.get("The labels alone")
    baseline = max(scores.guess, by_labels.f1_micro if by_labels else 0)
    lead = ours.f1_micro - baseline
    share = lead / (1 - baseline) if lead > _noise(baseline, ours.n_scored) else 0
    figure = f"(the features predict it with accuracy {ours.f1_micro:.3f})"
    if confounded:
        drives = "drives the map and " if share >= DRIVES else ""
        return f"Batch {drives}is confounded with the labels, so their score may come from it {figure}", True
    if share >= DRIVES:
        return f"Batch drives the map {figure}", True
    if share >= SHOWS:
        return f"Batch shows in the map but does not drive it {figure}", False
    return "Batch does not drive the map", False


def _of_communities(communities: Communities, tested: bool) -> str:
    count, stable = len(communities.stability), int((communities.stability >= STABLE).sum())
    if count == 1:
        return "there are no communities: the rows form one group"
    if not tested:
        return f"the rows are split into {count:,} groups, which cannot be told from noise without the table of data"
    return f"there are {count:,} communities, {'all' if stable == count else stable or 'none'} of them stable"


def _noise(accuracy: float, n_rows: int) -> float:
    """Two standard errors."""
    return 2 * math.sqrt(accuracy * (1 - accuracy) / n_rows)

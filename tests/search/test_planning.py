"""Everything about a search but Ray: trials run in this process, in any order that a test likes."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, add_dummy_feature

from featurenet_dist import FeatureNet
from featurenet_dist.errors import BudgetError, InputError, StoreError
from featurenet_dist.evaluation import evaluate, evaluate_held_out
from featurenet_dist.evaluation.design import Design, as_samples
from featurenet_dist.search import strategies, tune, tuning
from featurenet_dist.search.heat_map import plot_heat_map
from featurenet_dist.search.nested import Judge
from featurenet_dist.search.results import choose
from featurenet_dist.search.room import Room
from featurenet_dist.search.space import Space
from featurenet_dist.search.sweep import Sweep
from featurenet_dist.settings import Settings, read_toml

CONFIGS = Path(__file__).parents[2] / "configs"
QUICK = {"n_walks": 3, "walk_length": 20}
SMALL = QUICK | {"k": [2, 6], "tau": [0.8, 0.95], "p": [0.5, 2], "q": 1}


class Trials:
    """Runs `workers` batches at a time and finishes the newest first. It is interrupted after `limit` embeddings."""

    def __init__(self):
        self.workers, self.limit, self.made = 1, None, []

    def __call__(self, planner, journal, objective, *_):
        objective, running = pickle.loads(pickle.dumps(objective)), []
        while not planner.finished():
            while len(running) < self.workers and (batch := planner.next_batch(5)):
                running.append(batch)
            for params in running.pop():
                if len(self.made) == self.limit:
                    raise KeyboardInterrupt
                self.made.append(objective.key(params))
                planner.record(params, objective.measure(params, 1))


@pytest.fixture(autouse=True)
def trials(monkeypatch):
    monkeypatch.setattr(tuning, "_run", trials := Trials())
    return trials


@pytest.mark.parametrize("recipe", ["paper", "auto"])
def test_every_row_of_the_table_is_what_embed_and_evaluate_give(digits, tmp_path, recipe):
    X, y = digits
    result = tune(X, y, tmp_path, grid=True, recipe=recipe, C=[0.1, 10], random_state=5, **SMALL)
    table = pd.read_csv(tmp_path / "trials.csv")
    assert len(table) == 2 * 2 * 2 * 2
    for row in table.itertuples():
        model = FeatureNet(recipe=recipe, k=row.k, tau=row.tau, p=row.p, q=row.q, random_state=5, **QUICK)
        score = evaluate(model.fit_transform(X), y, C=row.C, seed=5)
        assert (row.f1_micro, row.f1_macro) == pytest.approx((score.f1_micro, score.f1_macro))
    assert result.selection_f1_micro == pytest.approx(table.f1_micro.max())
    winner = FeatureNet(**read_toml(tmp_path / "best.toml")).fit_transform(X)
    assert evaluate(winner, y, C=result.best_params["C"], seed=5).f1_micro == result.selection_f1_micro
    assert result.estimate_f1_micro > 0.8
    untuned = FeatureNet(recipe=recipe, random_state=5, **QUICK).fit_transform(X)
    assert result.untuned_f1_micro == evaluate(untuned, y, C=[0.1, 10], seed=5).f1_micro


def test_correlations_are_computed_once_and_identical_graphs_embedded_once(digits, tmp_path, trials, monkeypatch):
    sweeps, start = [], Sweep.__init__
    monkeypatch.setattr(Sweep, "__init__", lambda self, *args: (sweeps.append(args), start(self, *args))[1])
    result = tune(*digits, tmp_path, grid=True, recipe="paper", **SMALL | {"tau": [0.8, 0.998, 0.999]})
    assert len(sweeps) == 1
    assert len(trials.made) == result.n_embeddings == 2 * 2 * 2
    assert len(result.trials) == 2 * 3 * 2 * 7


def test_other_settings_can_be_searched(digits, tmp_path):
    X, y = digits
    result = tune(X, y, tmp_path, trials=5, metric=["cosine", "spearman"], window=[2, 5], **SMALL)
    assert result.trials.metric.nunique() == result.trials.window.nunique() == 2
    winner = FeatureNet(**result.best_settings.algorithm()).fit_transform(X)
    assert evaluate(winner, y).f1_micro == result.selection_f1_micro


def test_neither_workers_nor_interruptions_change_a_search_or_repeat_work(digits, tmp_path, trials):
    options = {"recipe": "paper", "trials": 14, "p": [0.5, 1, 2], "q": [0.5, 2], "C": 1} | QUICK
    whole = tune(*digits, tmp_path / "whole", **options)
    expected, trials.made, trials.workers = trials.made, [], 4
    for trials.limit in (7, 20):
        with pytest.raises(KeyboardInterrupt):
            tune(*digits, tmp_path / "cut", **options)
        with (tmp_path / "cut" / "outcomes.jsonl").open("a") as journal:
            journal.write('\n["a line cut sh')
    trials.limit = None
    resumed = tune(*digits, tmp_path / "cut", **options)
    assert sorted(trials.made) == sorted(expected)
    assert resumed.as_dict() == whole.as_dict() | {"n_resumed": 20}
    assert resumed.trials.equals(whole.trials)


@pytest.mark.parametrize("grid", [True, False])
def test_with_shuffled_labels_the_estimate_is_at_chance_and_the_selection_is_not(digits, tmp_path, grid):
    options = {"recipe": "paper", "k": [1, 2, 3, 5], "tau": [0.8, 0.85, 0.9, 0.95], "p": [0.5, 1, 2], "q": 1, "C": 1}
    results = []
    for seed in range(32):  # one shuffle's estimate has a deviation of about 0.07
        labels = np.random.default_rng(seed).permutation(np.arange(100) % 2)
        budget = {"grid": True} if grid else {"trials": 14}
        results.append(tune(digits[0][:100], labels, tmp_path / str(seed), n_folds=5, **budget, **options, **QUICK))
    assert np.mean([result.estimate_f1_micro for result in results]) == pytest.approx(0.5, abs=0.04)
    assert np.mean([result.selection_f1_micro for result in results]) > 0.55


@pytest.mark.parametrize("criterion", ["f1_micro", "balanced_accuracy", "auc"])
def test_a_blind_view_matches_scikit_learn_and_ignores_its_own_labels(criterion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 5))
    y = (X[:, 0] + rng.normal(size=200) > 0.5).astype(int)
    design = Design.of(as_samples(X, y), C=1)
    parts = design.folds % 5
    flipped = design.with_outcome(np.where(parts == 0, 1.0 - y, y))
    vars(flipped)["folds"] = design.folds

    regression = LogisticRegression(fit_intercept=False, tol=1e-8)
    model, chances = make_pipeline(StandardScaler(), FunctionTransformer(add_dummy_feature), regression), np.zeros(200)
    for part in range(1, 5):
        train, test = ~np.isin(parts, (0, part)), parts == part
        chances[test] = model.fit(X[train], y[train]).predict_proba(X[test])[:, 1]
    seen, chances = y[parts != 0], chances[parts != 0]
    expected = {
        "f1_micro": np.mean(seen == (chances > 0.5)),
        "balanced_accuracy": balanced_accuracy_score(seen, chances > 0.5),
        "auc": roc_auc_score(seen, chances),
    }
    values, others = (Judge(each, criterion, nested=True).score(X, 1).values for each in (design, flipped))
    assert values[1] == others[1] == pytest.approx(expected[criterion], abs=1e-3)
    assert values[2] != others[2]


def test_the_estimate_of_auc_is_at_chance_after_choosing_among_noise():
    rng, estimates, selections = np.random.default_rng(0), [], []
    for _ in range(25):
        judge = Judge(Design.of(as_samples(np.eye(100), np.arange(100) % 2), C=1, n_folds=5), "auc", nested=True)
        outcomes = [judge.score(rng.normal(size=(100, 2)), 1) for _ in range(10)]
        estimates += [max(outcomes, key=lambda outcome: outcome.values[part + 1]).outer[part] for part in range(5)]
        selections.append(max(outcome.values[0] for outcome in outcomes))
    assert np.mean(estimates) < 0.53 < 0.57 < np.mean(selections)


def test_other_criteria_are_those_of_evaluate(digits, tmp_path):
    X, y = digits
    ink = X[:, 20:28].sum(axis=1)
    for scoring, outcome in (("balanced_accuracy", y), ("roc_auc", y), ("r2", ink)):
        result = tune(X, outcome, tmp_path / scoring, grid=True, scoring=scoring, **SMALL | {"p": 1})
        features = FeatureNet(**result.best_settings.algorithm()).fit_transform(X)
        score = evaluate(features, C=result.best_params["C"], **{"target" if scoring == "r2" else "labels": outcome})
        assert result.selection == pytest.approx(getattr(score, result.scoring))
        assert result.selection == pytest.approx(result.trials[result.scoring].max())
        assert result.selection - 0.1 < result.as_dict()[f"estimate_{result.scoring}"] <= 1
    assert result.selection == pytest.approx(r2_score(ink, score.predictions.predicted))


def test_the_defaults_are_kept_unless_a_rival_leads_by_more_than_noise(digits, tmp_path):
    X, y = digits
    options = {"recipe": "paper", "tau": 0.95, "p": 1, "q": 1, "n_components": 8}
    alike = [
        tune(X, y, tmp_path / f"{grid}", grid=grid, k=7, n_walks=[8, 9, 10, 11, 12], **options)
        for grid in (False, True)
    ]
    assert alike[0].kept_defaults and not alike[0].tuning_helped
    assert alike[0].best_params["n_walks"] == 10 and alike[0].selection == alike[0].untuned
    assert alike[1].selection == alike[1].trials.f1_micro.max() and not alike[1].kept_defaults

    poor = tune(X, y, tmp_path / "poor", **options | {"tau": [0, 0.7, 0.95], "k": 7, "metric": "cosine"})
    assert poor.tuning_helped and poor.best_params["tau"] == 0.95 and poor.estimate > poor.untuned + 0.05


def test_luck_seldom_displaces_the_defaults_and_a_true_lead_does():
    rng, y, displaced = np.random.default_rng(0), np.arange(200) % 2, []
    for _ in range(30):
        judge = Judge(Design.of(as_samples(np.eye(200), y), C=1, n_folds=5), "f1_micro", nested=False, cautious=True)
        untuned, alike, better = (gap * y[:, None] + rng.normal(size=(200, 1)) for gap in (1, 1, 2))
        defaults = {}, judge.score_untuned(untuned, 1)
        rivals = [({}, judge.score(features, 1)) for features in (alike, better)]
        displaced.append([choose([rival], defaults, 0) is rival for rival in rivals])
    by_luck, by_merit = np.mean(displaced, axis=0)
    assert by_luck < 0.2 and by_merit > 0.9


def test_the_default_space_is_centred_on_the_recipes_choices(digits, tmp_path):
    X, y = digits
    result = tune(X, y, tmp_path, trials=8, p=1, q=1, k=10, **QUICK)
    model = FeatureNet(k=10, **QUICK).fit(X)
    assert (result.trials.nunique()[["graph_weight", "whiten", "scaling"]] > 1).all() and set(result.trials.k) == {10}
    chosen = {name: getattr(model.settings_, name) for name in ("tau", "graph_weight", "whiten", "scaling")}
    assert result.trials.merge(pd.DataFrame([chosen])).f1_micro.max() == result.untuned
    assert result.untuned == evaluate(model.embedding_, y).f1_micro
    winner = FeatureNet(**read_toml(tmp_path / "best.toml")).fit_transform(X)
    assert evaluate(winner, y).f1_micro == result.selection


def test_a_search_in_the_older_format_is_kept_and_started_again(digits, tmp_path):
    first = tune(*digits, tmp_path, grid=True, recipe="paper", **SMALL)
    identity = json.loads((tmp_path / "search.json").read_text())
    (tmp_path / "search.json").write_text(json.dumps(identity | {"format": 1}))
    assert tune(*digits, tmp_path, grid=True, recipe="paper", **SMALL).as_dict() == first.as_dict()
    assert (tmp_path / "format-1" / "trials.csv").exists()


def test_sample_spaces_become_seeded_lists():
    from ray.tune import choice, grid_search, loguniform, randint, sample_from, uniform

    values = {"k": randint(2, 9), "tau": uniform(0.6, 0.9), "p": choice([1, 2]), "q": grid_search([0.5, 2])}
    space = Space.of(values | {"C": loguniform(0.1, 10)})
    assert space == Space.of(values | {"C": loguniform(0.1, 10)})
    assert set(space.axes["k"]) <= set(range(2, 9)) and 0.6 < min(space.axes["tau"]) < max(space.axes["tau"]) < 0.9
    assert (space.axes["p"], space.axes["q"], len(space.C)) == ((1, 2), (0.5, 2), 7)
    assert Space.of(values, free_draws=True).axes["tau"][0] == 0.6
    with pytest.raises(InputError, match="range is unknown"):
        Space.of({"k": sample_from(lambda _: 3)})


def test_the_budgeted_search_spends_its_walks_on_the_best_graphs():
    space = Space.of({"recipe": "paper"})

    def score(params):
        return 1 - abs(params["k"] - 7) / 20 - abs(params["tau"] - 0.7)

    rounds = strategies.budgeted(space, 20, json.dumps, score)
    table = pd.DataFrame([params for batches in rounds for batch in batches for params in batch]).drop_duplicates()
    walks = table.groupby(["k", "tau"]).size()
    assert (len(walks), walks.min(), walks.max()) == (20, 1, 36)
    assert (
        score(dict(zip(("k", "tau"), walks.idxmax(), strict=True))) == max(map(score, table.to_dict("records"))) > 0.94
    )
    assert table.iloc[0].to_dict() == {"k": 7, "tau": 0.7, "p": 0.9, "q": 0.9}  # the recipe's own graph
    assert len(table) < space.n_embeddings / 15


def test_failures_are_recorded_and_tried_again_next_time(digits, tmp_path, trials, monkeypatch):
    embed = Sweep.embed

    def greedy(self, **params):
        return np.empty(2**60, np.uint8) if params["k"] == 6 else embed(self, **params)

    with monkeypatch.context() as patch:
        patch.setattr(Sweep, "embed", greedy)
        result = tune(*digits, tmp_path, grid=True, recipe="paper", **SMALL)
        with pytest.raises(InputError, match=r"Every trial failed.*Unable to allocate"):
            tune(*digits, tmp_path / "all", grid=True, **SMALL | {"k": 6})
    assert (result.n_failed, result.best_params["k"]) == (4, 2)
    assert result.trials.query("k == 6").error.str.contains("MemoryError").all()
    trials.made.clear()
    assert tune(*digits, tmp_path, grid=True, recipe="paper", **SMALL).n_failed == 0
    assert len(trials.made) == 4


def test_a_threshold_that_does_not_fit_leaves_the_others_running(tmp_path):
    X, y = load_digits(return_X_y=True)
    options = SMALL | {"tau": [-1, 0.95], "p": 1, "recipe": "paper", "memory": "850MB", "dashboard": False}
    result = tune(X, y, tmp_path, grid=True, **options)
    assert result.best_params["tau"] == 0.95
    assert result.trials.query("tau == -1").error.str.contains("Raise --memory").tolist() == [True, True]


def test_a_held_out_cohort_is_scored_once_by_the_winner(digits, tmp_path):
    X, y = digits
    result = tune(X[:150], y[:150], tmp_path, grid=True, test=(X[150:], y[150:]), **SMALL)
    model = FeatureNet(**result.best_settings.algorithm()).fit(X[:150])
    expected = evaluate_held_out(
        model.embedding_, y[:150], model.transform(X[150:]), y[150:], C=result.best_params["C"]
    )
    assert (result.estimate_f1_micro, result.test_rows_in_graph) == (expected.f1_micro, False)
    wrong = tune(X[:150], y[:150], tmp_path, grid=True, test=(X[150:], (y[150:] + 1) % 10), **SMALL)
    assert wrong.best_params == result.best_params
    assert wrong.estimate_f1_micro < 0.2 < 0.7 < result.estimate_f1_micro


def test_groups_reach_the_estimate(tmp_path):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(20), 8)
    X, y = rng.normal(size=(20, 60))[groups] + 0.1 * rng.normal(size=(160, 60)), groups % 2
    options = {"grid": True, "recipe": "paper", "k": 5, "tau": 0.9, "p": 1, "q": 1}
    assert tune(X, y, tmp_path / "split", **options).estimate_f1_micro > 0.9
    assert tune(X, y, tmp_path / "whole", groups=groups, **options).estimate_f1_micro < 0.75
    assert tune(pd.DataFrame(X, index=groups), y, tmp_path / "named", **options).estimate_f1_micro < 0.75
    by_batch = tune(X, y, tmp_path / "batches", batch=groups // 4, **options)
    assert by_batch.unseen_batches["accuracy"] < 0.75 < 0.9 < by_batch.estimate


def test_a_folder_serves_one_search(digits, tmp_path):
    X, y = digits
    tune(X, y, tmp_path / "search", grid=True, **SMALL)
    before = (tmp_path / "search" / "trials.csv").read_bytes()
    for change, what in [({"X": X + 1}, "data"), ({"labels": y[::-1]}, "labels"), ({"window": 3}, "window")]:
        with pytest.raises(StoreError, match=f"differs in: {what}"):
            tune(**{"X": X, "labels": y} | change, run=tmp_path / "search", grid=True, **SMALL)
    assert (tmp_path / "search" / "trials.csv").read_bytes() == before
    with pytest.raises(StoreError, match="holds other files"):
        tune(X, y, tmp_path, grid=True, **SMALL)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": [1, 2]}, "Seeds are never searched"),
        ({"recipe": ["auto", "paper"]}, "cannot be searched"),
        ({"k": []}, "one or more values"),
        ({"k": [[1], 2]}, "k must be a whole number"),
        ({"tau": [0.5, 2]}, "tau must be between"),
        ({"taus": [0.5]}, "Did you mean 'tau'"),
        ({"grid": "paper", "recipe": "auto"}, "paper's recipe"),
        ({"grid": True, "trials": 3}, "cannot be given with a grid"),
        ({"grid": True, "k": list(range(1, 5000))}, "the limit is"),
        ({"scoring": "aucc"}, "Did you mean 'auc'"),
        ({"grid": True, "search_alg": object()}, "nothing to choose"),
        ({"time": 0}, "positive number of seconds"),
        ({"n_folds": 2}, "at least 3 folds"),
        ({"test": (np.ones((2, 3)), [0, 1])}, "test rows have 3"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(digits, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        tune(*digits, tmp_path / "search", **options)
    assert not (tmp_path / "search").exists()


def test_memory_bounds_the_trials_that_run_at_once():
    fits = [Room.of(Settings(memory=size), dashboard=False).workers(64, 10**6) for size in ("1GB", "4GB")]
    assert fits[0] == 1 < fits[1] < 64
    with pytest.raises(BudgetError, match="--no-dashboard"):
        Room.of(Settings(memory="1GB"), dashboard=True)


def test_the_configs_are_valid_and_the_papers_is_the_papers_grid():
    spaces = {
        path.stem: Space.of({key: value for key, value in read_toml(path).items() if key != "groups"})
        for path in CONFIGS.glob("*.toml")
    }
    assert spaces["paper"] == Space.of({"recipe": "paper"})
    assert (spaces["paper"].n_embeddings * len(spaces["paper"].C)) == 8 * 9 * 36 * 7
    assert spaces["paper-reuters"].n_embeddings == 36


def test_the_heat_map_shows_the_best_score_of_each_cell():
    table = pd.DataFrame({"k": [1, 1, 1, 5], "tau": [0.6, 0.6, 0.9, 0.9], "f1_micro": [0.2, 0.7, 0.4, 0.5]})
    ax = plot_heat_map(table, Figure().subplots())
    assert ax.images[0].get_array().tolist() == [[0.7, 0.4], [None, 0.5]]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["1", "5"]

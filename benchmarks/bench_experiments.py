"""Run the accuracy experiments of configs/methods/, and rewrite their tables in docs/experiments.md.

python -m benchmarks.bench_experiments                       every table
python -m benchmarks.bench_experiments dbscan haar           two of them
python -m benchmarks.bench_experiments --only featurenet     that method's rows, keeping the others

In a config, each `[[runs]]` inherits the keys at the top, and a list stands for each of its items.

measure             cross-validation, held-out, dbscan or map
data, sample, tfidf the data set, the most rows to draw from it, and whether to weight its counts
method, C           the method, and the classifier's C if it is not to be chosen
row, column         where the result goes in the table
any other           an option of the method
"""

import argparse
import re
import tomllib
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.harness import data_path, load
from featurenet_dist.methods import fit_method

ROOT = Path(__file__).parents[1]
CONFIGS, PAGE, MAPS = ROOT / "configs/methods", ROOT / "docs/experiments.md", ROOT / "docs/images/tsne-maps.png"
#: The other keys of a run are parameters of its method.
OWN_KEYS = ("measure", "column", "row", "data", "sample", "tfidf", "method", "C")


def read_runs(name):
    """One dict for each table cell. A run inherits the top of its file, and a list stands for each of its items."""
    config = tomllib.loads((CONFIGS / f"{name}.toml").read_text())
    for run in config.pop("runs"):
        run = {"row": "{method}"} | config | run
        choices = [value if isinstance(value, list) else [value] for value in run.values()]
        yield from (dict(zip(run, values, strict=True)) for values in product(*choices))


def parameters(run):
    return {key: value for key, value in run.items() if key not in OWN_KEYS}


def cohorts(run, held_out=False):
    """All rows, or the authors' training and test rows, each as (X, labels) and cut to a seeded sample."""
    from sklearn.feature_extraction.text import TfidfTransformer

    X, y = load(run["data"])
    with np.load(data_path(run["data"])) as file:
        parts = [file["train_idx"], file["test_idx"]] if held_out else [np.arange(len(y))]
    parts = [np.sort(np.random.default_rng(0).permutation(rows)[: run.get("sample")]) for rows in parts]
    if run.get("tfidf"):
        X = X[:, np.unique(X[parts[0]].indices)]
        X = TfidfTransformer(sublinear_tf=True).fit(X[parts[0]]).transform(X)
    return [(X[rows], y[rows]) for rows in parts]


def classify(run):
    from featurenet_dist.evaluation import PAPER_C
    from featurenet_dist.evaluation.compare import compare

    train, *test = cohorts(run, held_out=run["measure"] == "held-out")
    method, C = run["method"], run.get("C", PAPER_C)
    result = compare(*train, method, test=test[0] if test else None, options=parameters(run), C=C)[method]
    if "error" in result:
        raise RuntimeError(f"{run}: {result['error']}")
    return f"{result['f1_micro']:.3f} ({result['f1_macro']:.3f})"


def cluster(run):
    from featurenet_dist.evaluation.cluster import cluster_agreement

    [(X, y)] = cohorts(run)
    result = cluster_agreement(fit_method(run["method"], X, **parameters(run))[1], y)
    return f"{result['ami']:.3f} ({result['clusters']}, {result['noise']:.0%})"


def draw(run):
    """Score a map by its neighbours' labels, and keep it in the run for `save_maps`."""
    from sklearn.model_selection import cross_val_score
    from sklearn.neighbors import KNeighborsClassifier

    [(X, y)] = cohorts(run)
    model, features = fit_method(run["method"], X, **parameters(run))
    run["map"] = features, y
    return f"{cross_val_score(KNeighborsClassifier(10), features, y, cv=10).mean():.3f} ({model.kl_divergence_:.2f})"


MEASURES = {"cross-validation": classify, "held-out": classify, "dbscan": cluster, "map": draw}


def save_maps(runs):
    from matplotlib.figure import Figure

    n_columns = len({run["perplexity"] for run in runs})
    figure = Figure(figsize=(3.2 * n_columns, 3 * len(runs) / n_columns), layout="constrained")
    for place, run in enumerate(runs, start=1):
        features, y = run["map"]
        solid = features.shape[1] == 3
        ax = figure.add_subplot(len(runs) // n_columns, n_columns, place, projection="3d" if solid else None)
        ax.scatter(*features.T, c=y, cmap="tab10" if y.max() < 10 else "tab20", s=4, linewidths=0)
        ax.set(xticks=[], yticks=[], **{"zticks": []} if solid else {})
        ax.set_title(f"{run['data']}, perplexity {run['perplexity']}", fontsize=10)
    MAPS.parent.mkdir(exist_ok=True)
    figure.savefig(MAPS, dpi=80)


def parse_table(text):
    """The cells that `format_table` wrote, by (row, column)."""
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("| ")]
    return {(row[0], name): cell for row in lines[1:] for name, cell in zip(lines[0][1:], row[1:], strict=True)}


def format_table(cells):
    """A Markdown table, followed by every case in which another method's leading figure beats FeatureNet's."""
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    lines = [f"| Method | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|"]
    lines += [f"| {row} | {' | '.join(cells[row, column] for column in columns)} |" for row in rows]
    scores = {key: float(cell.split()[0]) for key, cell in cells.items() if cell}
    ours, losses = [row for row in rows if row.startswith("featurenet")], []
    for row, column in product(ours, columns):
        own = scores.get((row, column), np.inf)
        if winners := [other for other in rows if other not in ours and scores.get((other, column), -np.inf) > own]:
            losses.append(f"- `{row}` loses on {column} to: {'; '.join(winners)}.")
    return "\n".join(lines + [""] * bool(losses) + losses)


def update(name, only):
    block = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    old, cells, runs = parse_table(block.search(PAGE.read_text())[0]), {}, list(read_runs(name))
    for run in runs:
        key = run["row"].format(**run), run["column"].format(**run)
        cells[key] = old.get(key, "") if only and run["method"] not in only else MEASURES[run["measure"]](run)
    if all("map" in run for run in runs):
        save_maps(runs)
    table = format_table(cells)
    PAGE.write_text(block.sub(lambda _: f"\n{table}\n\n", PAGE.read_text(), count=1))
    print(f"{name}\n{table}\n", flush=True)


def main():
    names = sorted(path.stem for path in CONFIGS.glob("*.toml"))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(names))
    parser.add_argument("--only", type=lambda text: text.split(","), metavar="METHOD,…")
    args = parser.parse_args()
    for name in args.names or names:
        update(name, args.only)


if __name__ == "__main__":
    main()

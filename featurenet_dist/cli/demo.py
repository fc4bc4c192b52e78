"""Embed the 1797 handwritten digits that come with scikit-learn, score the features beside PCA's, and draw them.

examples:
  featurenet demo
  featurenet demo -o digits.png --dimensions 4
  featurenet demo --table digits.csv
"""

import argparse

from featurenet_dist.cli.options import add_force, add_settings, print_result, read_settings

TABLE_ROWS = 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE.png", default="featurenet-demo.png", help="the picture")
    parser.add_argument(
        "--table", metavar="FILE.csv", help=f"only write {TABLE_ROWS} of the digits, as the manual's examples read them"
    )
    add_force(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
    if args.table:
        _write_table(args)
    else:
        _score_and_draw(args)


def _write_table(args: argparse.Namespace) -> None:
    from sklearn.datasets import load_digits

    from featurenet_dist.atomic import replacing
    from featurenet_dist.io.outputs import Kind, check_destination

    X, y = load_digits(return_X_y=True, as_frame=True)
    table = X.astype(int).set_axis([f"pixel{number}" for number in range(X.shape[1])], axis=1).assign(label=y)
    table.index = [f"s{number}" for number in table.index]
    content = table.head(TABLE_ROWS).to_csv(index_label="sample").encode()

    # A user's own table may have these headings, so only an unchanged copy is replaced.
    kind = Kind("this table", lambda path: path.stat().st_size == len(content) and path.read_bytes() == content)
    check_destination(args.table, [args.config], kind, args.force)
    with replacing(args.table) as temporary:
        temporary.write_bytes(content)
    print_result(args, {"table": args.table}, f"Wrote {TABLE_ROWS} digits to {args.table}")


def _score_and_draw(args: argparse.Namespace) -> None:
    from matplotlib.figure import Figure
    from sklearn.datasets import load_digits

    from featurenet_dist import pipeline
    from featurenet_dist.evaluation import evaluate
    from featurenet_dist.evaluation.compare import compare
    from featurenet_dist.io.outputs import check_picture, save_picture
    from featurenet_dist.report.plots import plot_map

    check_picture(args.output, [args.config], args.force)
    settings = read_settings(args)
    X, y = load_digits(return_X_y=True)
    features = pipeline.fit(X, settings).features
    ours, pca = evaluate(features, y).f1_micro, compare(X, y, "pca", n_components=features.shape[1])["pca"]["f1_micro"]

    figure = Figure(figsize=(7, 6), layout="constrained")
    plot_map(features, y, figure.subplots()).set_title(f"Digits: a map of {features.shape[1]} FeatureNet features")
    save_picture(args.output, figure, args.force)
    text = f"10-fold accuracy from {features.shape[1]} features: {ours:.3f} (PCA: {pca:.3f})\nPicture: {args.output}"
    print_result(args, {"f1_micro": ours, "pca_f1_micro": pca, "picture": args.output}, text)

"""Embed the 1797 handwritten digits that come with scikit-learn, score the features beside PCA's, and draw them.

examples:
  featurenet demo
  featurenet demo -o digits.png --dimensions 4
"""

import argparse

from featurenet_dist.cli.options import add_force, add_settings, print_result, read_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE.png", default="featurenet-demo.png", help="the picture")
    add_force(parser)
    add_settings(parser)


def run(args: argparse.Namespace) -> None:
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

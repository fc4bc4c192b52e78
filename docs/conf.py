"""Sphinx's settings. The sources start at the repository's root, so that links work both there and in the site."""

import io
from contextlib import redirect_stdout, suppress

from featurenet_dist import __version__
from featurenet_dist.cli.main import COMMANDS, build_parser

project = "FeatureNet"
release = __version__
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "cluster/*/README.md"]
# Only to spare Sphinx a walk through the environments.
exclude_patterns = [".*", "benchmarks", "site"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

html_theme = "furo"
html_title = f"FeatureNet {release}"
html_show_copyright = False
myst_heading_anchors = 4
smartquotes = False  # they would turn the two hyphens of a flag into a dash

default_role = "literal"
napoleon_use_ivar = True
autodoc_typehints = "none"
autodoc_member_order = "bysource"
METADATA_ROUTING = ", ".join(
    f"set_{method}_request" for method in ("fit", "transform", "inverse_transform", "predict", "score")
)
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, BaseException, tuple",
    "exclude-members": METADATA_ROUTING,
}


def help_of(command):
    with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
        build_parser(command).parse_args([command, "--help"])
    return printed.getvalue()


def add_commands(app, page, source):
    if page == "docs/reference/commands":
        source[0] += "".join(f"\n## {command}\n\n```text\n{help_of(command)}```\n" for command in COMMANDS)


def setup(app):
    app.connect("source-read", add_commands)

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
napoleon_custom_sections = [("Attributes", "params_style")]  # or a shape such as (n_features_in_,) is read as a link
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {"members": True, "inherited-members": "BaseException, tuple"}


def skip_sklearn(app, kind, name, member, skipped, options):
    """The methods that scikit-learn adds have docstrings that link into its own manual."""
    return True if str(getattr(member, "__module__", "")).startswith("sklearn.") else None


def help_of(command):
    with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
        build_parser(command).parse_args([command, "--help"])
    return printed.getvalue()


def add_commands(app, page, source):
    if page == "docs/reference/commands":
        source[0] += "".join(f"\n## {command}\n\n```text\n{help_of(command)}```\n" for command in COMMANDS)


def setup(app):
    app.connect("source-read", add_commands)
    app.connect("autodoc-skip-member", skip_sklearn)

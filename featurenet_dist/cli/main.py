"""Parse the command line, run one subcommand, and turn a user's mistake into one message."""

import argparse
import gc
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from types import FrameType

from featurenet_dist import __version__
from featurenet_dist.cli.console import messages, print_in_any_locale
from featurenet_dist.cli.options import read_resources
from featurenet_dist.errors import FeatureNetError

#: Each is a module in this package. Its docstring is the help, and it has `add_arguments` and `run`.
COMMANDS = {
    "embed": "turn a data file into features",
    "transform": "place new rows with a finished run",
    "fit": "learn to predict a class or a value, and score that",
    "predict": "predict new rows with a fitted model",
    "explain": "write which columns a model rests on",
    "evaluate": "score features by cross-validation",
    "tune": "search for the best settings",
    "compare": "score FeatureNet beside other methods",
    "report": "write an HTML report of a run",
    "communities": "find communities of samples, and the columns that mark them",
    "convert": "stream data files into zarr",
    "graph": "run the first stage alone: link the rows",
    "walk": "run the second stage alone: walk the graph",
    "train": "run the last stage alone: train the features",
    "node": "start one node of a cluster",
    "demo": "embed scikit-learn's digits, score them and draw them",
}

EXAMPLES = """\
examples:
  featurenet demo
  featurenet embed expression.xlsx --labels diagnosis -o features.csv --report report.html
  featurenet embed --help
"""


def build_parser(chosen: str | None) -> argparse.ArgumentParser:
    """The parser, with the options of the `chosen` subcommand alone."""
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="featurenet",
        description="Turn wide data into a few features that classify well.",
        epilog=EXAMPLES,
        formatter_class=layout,
    )
    parser.add_argument("--version", action="version", version=f"featurenet {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, formatter_class=layout, allow_abbrev=False)
        if name == chosen:
            module = import_module(f"featurenet_dist.cli.{name}")
            command.description = module.__doc__
            module.add_arguments(command)
            command.add_argument("--json", action="store_true", help="print the result as JSON")
            command.add_argument("--quiet", action="store_true", help="print no progress; warnings still appear")
            command.set_defaults(command=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    print_in_any_locale()
    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    args = build_parser(words[0]).parse_args(words)
    with messages(args.quiet), _sigterm_unwinds():
        try:
            _run(args)
        except FeatureNetError as error:
            return _fail(str(error))
        except MemoryError as error:
            return _fail(f"Out of memory. {error} Give --memory, and the job will plan to stay within it.")
        except OSError as error:
            return _fail(f"{error.strerror}: {error.filename}" if error.filename else str(error))
        except KeyboardInterrupt:
            return _fail("Interrupted. With --run, the same command resumes.", status=128 + signal.SIGINT)
    return 0


def _run(args: argparse.Namespace) -> None:
    from featurenet_dist.budget import memory_bound

    # `args.cleanup` holds the temporary folders that must last as long as the command.
    with memory_bound(read_resources(args).memory_bytes), ExitStack() as args.cleanup:
        args.command(args)


def program() -> int:
    """`main`, for a process of its own. Collecting among the libraries' objects took a sixth of a small job's time."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status


def _fail(message: str, status: int = 1) -> int:
    print(f"featurenet: {message}", file=sys.stderr)
    return status


@contextmanager
def _sigterm_unwinds() -> Iterator[None]:
    """A scheduler's SIGTERM must release the run's lease and stop the cluster, as Ctrl-C does."""

    exits: list[SystemExit] = []

    def unwind(number: int, frame: FrameType | None) -> None:
        exits.append(SystemExit(_fail("Terminated. With --run, the same command resumes.", status=128 + number)))
        raise exits[0]

    previous = signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    except SystemExit as raised:
        raise (exits[0] if exits else raised) from None  # inside a call to Ray, ours becomes one with status 1
    finally:
        signal.signal(signal.SIGTERM, previous)

"""Run the named benchmarks, or all of them, and print a Markdown table."""

import argparse
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import benchmarks
from benchmarks.harness import CASES

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"


def rows_of(name):
    for result in CASES[name]():
        verdict = " (**missed**)" if result.met is not None and not result.met else ""
        yield f"| `{name}` | {result.what} | {result.measured} | {result.target}{verdict} |\n"


def record(name, rows):
    """Put a benchmark's rows in place of its earlier ones."""
    text, found = re.subn(rf"(?m)(^\| `{name}` \|.*\n)+", lambda _: "".join(rows), PAGE.read_text())
    if found != 1:
        raise SystemExit(f"Give `{name}` one row, in the table of {PAGE} where its figures belong.")
    PAGE.write_text(text)


def main():
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name.startswith("bench_"):
            import_module(f"benchmarks.{module.name}")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="+", choices=["all", *CASES], metavar="NAME", help=", ".join(["all", *CASES]))
    parser.add_argument("--record", action="store_true", help="also rewrite their rows in docs/benchmarks.md")
    args = parser.parse_args()
    print("| Benchmark | Case | Measured | Target |\n|---|---|---|---|")
    for name in CASES if "all" in args.names else args.names:
        rows = []
        for row in rows_of(name):
            print(row, end="", flush=True)
            rows.append(row)
        if args.record:
            record(name, rows)


if __name__ == "__main__":
    main()

"""Run the named benchmarks, or all of them, and print a Markdown table."""

import argparse
import pkgutil
from importlib import import_module

import benchmarks
from benchmarks.harness import CASES


def main():
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if module.name.startswith("bench_"):
            import_module(f"benchmarks.{module.name}")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="+", choices=["all", *CASES], metavar="NAME", help=", ".join(["all", *CASES]))
    names = parser.parse_args().names
    print("| Benchmark | Case | Measured | Target |\n|---|---|---|---|")
    for name in CASES if "all" in names else names:
        for result in CASES[name]():
            verdict = " (**missed**)" if result.met is not None and not result.met else ""
            print(f"| `{name}` | {result.what} | {result.measured} | {result.target}{verdict} |", flush=True)


if __name__ == "__main__":
    main()

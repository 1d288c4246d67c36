"""Run benchmarks and print a Markdown table. The exit status is 1 if a target is missed."""

import importlib
import pkgutil
import sys

import benchmarks
from benchmarks.harness import Result


def table_row(result: Result) -> str:
    bounds = [(sign, bound) for sign, bound in (("≥", result.at_least), ("≤", result.at_most)) if bound is not None]
    target = ", ".join(f"{sign} {bound:g}" for sign, bound in bounds) + ("" if result.holds else " MISSED")
    figure = f"{result.value:.0f}" if result.value >= 100 else f"{result.value:.3g}"
    return f"| {result.name} | {figure} {result.unit} | {target} | {result.detail} |"


def main(names: list[str]) -> int:
    modules = [module.name for module in pkgutil.iter_modules(benchmarks.__path__)]
    known = [module.removeprefix("bench_") for module in modules if module.startswith("bench_")]
    if unknown := {name.partition(":")[0] for name in names} - set(known):
        sys.exit(f"No benchmark is named {', '.join(sorted(unknown))}. Choose from {', '.join(known)}.")
    print("| Measurement | Figure | Target | Detail |\n|---|---|---|---|")
    all_hold = True
    for name, *parts in (name.split(":") for name in names or known):
        for result in importlib.import_module(f"benchmarks.bench_{name}").run(*parts):
            print(table_row(result), flush=True)
            all_hold &= result.holds
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

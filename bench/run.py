"""Run each measure_NAME.py of this folder, or those that are named, and print a Markdown table.

Such a file defines measure(bench), which yields Figures.
"""

import importlib
import sys
import tempfile
from pathlib import Path

from bench import Bench, Figure


def main(names: list[str]) -> int:
    files = sorted(Path(__file__).parent.glob("measure_*.py"))
    known = [file.stem.removeprefix("measure_") for file in files]
    if set(names) - set(known):
        sys.exit(f"The measurements are: {' '.join(known)}")

    figures: list[Figure] = []
    for name in names or known:
        print(f"Measuring {name}...", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="gpukeel-bench-") as scratch:
            with Bench(Path(scratch)) as bench:
                figures += importlib.import_module(f"measure_{name}").measure(bench)

    print("\n| Figure | gpukeel | In the same run | Target |\n|---|--:|---|---|")
    for figure in figures:
        target = figure.target and f"{figure.target}: {'met' if figure.met else '**missed**'}"
        print(f"| {figure.what} | {figure.result} | {figure.beside} | {target} |")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Build the data sets, run Nearwise and its peers, and write a page for each suite."""

import argparse
import importlib
import pkgutil
import subprocess
from pathlib import Path

from loadtest import suites
from loadtest.datasets import SOURCES
from loadtest.server import NEARWISE


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m loadtest.benchmark", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--data", nargs="+", choices=list(SOURCES), default=list(SOURCES), help="for search and filters"
    )
    parser.add_argument("--out", type=Path, default=Path("docs/benchmarks"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    subprocess.run([NEARWISE, "compile"], check=True)
    for name in options.suites:
        suite = importlib.import_module(f"{suites.__name__}.{name}")
        sections = suite.run(options.data, options.out)
        (options.out / f"{name}.md").write_text("\n\n".join([suite.__doc__.strip(), *sections]) + "\n")


if __name__ == "__main__":
    main()

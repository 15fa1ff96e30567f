"""Runs the benchmarks: every public feature against its baseline, the speed targets, and with --studies all else.

It needs Linux, and: uv pip install ".[benchmarks]"
"""

import argparse
import subprocess
import sys
from pathlib import Path

from suite import table

TARGETS = ["latency", "versus_jax", "versus_adam"]
STUDIES = [
    "derivatives",
    "accuracy",
    "poisson",
    "textbook",
    "scaling",
    "learning",
    "files",
    "tables",
    "operator_accuracy",
    "fno_speed",
    "gno_speed",
    "versus_skfem",
    "versus_dftpy",
    "versus_deepxde",
    "paper",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", help="time only the features with one of these in their name")
    parser.add_argument("--quick", action="store_true", help="small inputs alone, and shorter targets")
    parser.add_argument("--studies", action="store_true", help="also the scripts on accuracy, which take an hour")
    options = parser.parse_args()
    failed = table(options.words, options.quick)
    for name in [] if options.words else TARGETS + STUDIES * options.studies:
        print(f"\n## {name}.py\n", flush=True)
        flags = ["--quick"] * (options.quick and name == "versus_adam")
        failed |= bool(subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *flags]).returncode)
    sys.exit(failed)

"""Run benchmarks: python -m benchmarks [--only NAME,...] [--workspace FOLDER]. The images come from FUSIONPIPE_DATA."""

import argparse
import platform
import subprocess
import sys
from pathlib import Path

from joblib import cpu_count

USUAL = ["startup", "handcrafted", "deep", "svm", "aco", "sweep", "training", "host"]
ON_REQUEST = [
    "waits",
    "stages",
    "gpu",
    "scale",
    "selection",
    "accuracy",
    "honesty",
    "picking",
    "counting",
    "laboratories",
    "mlp",
    "readings",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(USUAL), help=f"any of {', '.join(USUAL + ON_REQUEST)}")
    parser.add_argument("--workspace", default=".", type=Path, help="where stores are kept between benchmarks")
    arguments = parser.parse_args()
    print(f"{platform.machine()}, {cpu_count()} cores", flush=True)
    for name in arguments.only.split(","):  # a process each, so that no peer's threads or forks disturb the next
        code = f"import pathlib, sys, benchmarks.{name} as b; b.main(pathlib.Path(sys.argv[1]))"
        subprocess.run([sys.executable, "-X", "faulthandler", "-c", code, arguments.workspace.resolve()], check=True)

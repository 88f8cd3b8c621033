"""Run benchmarks: python -m benchmarks [--only NAME,...] [--workspace FOLDER]. The images come from FUSIONPIPE_DATA."""

import argparse
import faulthandler
import platform
from importlib import import_module
from pathlib import Path

from joblib import cpu_count

USUAL = ["startup", "handcrafted", "deep", "svm", "aco", "sweep", "training"]
ON_REQUEST = ["gpu", "scale", "accuracy", "honesty"]

if __name__ == "__main__":
    faulthandler.enable()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(USUAL), help=f"any of {', '.join(USUAL + ON_REQUEST)}")
    parser.add_argument("--workspace", default=".", type=Path, help="where stores are kept between benchmarks")
    arguments = parser.parse_args()
    print(f"{platform.machine()}, {cpu_count()} cores", flush=True)
    for name in arguments.only.split(","):
        import_module(f"benchmarks.{name}").main(arguments.workspace.resolve())

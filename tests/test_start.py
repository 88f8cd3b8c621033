"""The first moments of a run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fusionpipe
from fusionpipe.cli import main
from fusionpipe.experiments import extraction
from fusionpipe.extractors.blocks import make_block
from fusionpipe.networks.weights import Weights

INTERRUPT = """
import signal, sys, time, types
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits an ignored one

class Finaliser:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

class Finder:
    def find_spec(self, name, *_):
        if name == sys.argv[1]:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError("as a compiled module reports it") from None

sys.meta_path.insert(0, Finder())
from fusionpipe import cli
later = {"finaliser": Finaliser, "colorsys": lambda: __import__("colorsys")}.get(sys.argv[1])
if later:
    sys.modules["fusionpipe.stages.list"] = types.SimpleNamespace(run=lambda _: time.sleep(bool(later()) * 60))
sys.exit(cli.main(["list"]))
"""


@pytest.mark.parametrize("moment", ["argparse", "fusionpipe.stages.list", "colorsys", "finaliser"])
def test_an_early_ctrl_c_is_one_line(moment, tmp_path):
    run = subprocess.run(
        [sys.executable, "-c", INTERRUPT, moment], capture_output=True, text=True, cwd=tmp_path, timeout=50
    )
    assert (run.returncode, run.stderr.split(".")[0], len(run.stderr.splitlines())) == (1, "Stopped", 1), run.stderr


@pytest.mark.parametrize("first", ["fusionpipe", "numba"])
def test_compiled_code_loads_from_a_read_only_install_with_no_home(first, tmp_path):
    package = tmp_path / "fusionpipe"
    shutil.copytree(Path(fusionpipe.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()  # a file in a folder's place stops even root
    (scratch := tmp_path / "scratch").mkdir()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(package / "__pycache__/home"))
    environment = os.environ | nowhere | {"PYTHONPATH": str(tmp_path), "TMPDIR": str(scratch)}
    code = f"import {first}; from fusionpipe.extractors import glcm, lbp; print(glcm.__file__)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert run.stdout.startswith(str(package)), run.stderr
    assert not list(scratch.iterdir())


def test_the_version_is_named(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"fusionpipe {fusionpipe.__version__}\n"


@pytest.mark.parametrize(("network", "ratio"), [("resnet50", 3), ("efficientnet_b0", 1)])
def test_the_announced_time_is_longer_where_bfloat16_is_missed(network, ratio, monkeypatch):
    block, seconds = make_block(network, "frame", "none", Weights(network, Path(), "")), []
    monkeypatch.setattr(extraction, "duration", seconds.append)
    for number in "bf16", "f32":
        extraction._estimate({block: 1000}, "cpu", {block: number})
    assert seconds[1] == pytest.approx(ratio * seconds[0])

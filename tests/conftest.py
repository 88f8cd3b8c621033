import os
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from fusionpipe.cli import main
from fusionpipe.data.synthetic import write_smears

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
CONVERTED = tempfile.TemporaryDirectory()  # so that tests leave no networks in the user's cache
os.environ["HF_ASSETS_CACHE"] = CONVERTED.name


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("FUSIONPIPE_DATA", "data")).resolve()
    if not (folder / "bccd").is_dir():
        pytest.skip("needs the real images under FUSIONPIPE_DATA")
    return folder


@pytest.fixture(scope="session")
def pristine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pristine") / "smears"
    write_smears(folder, train=12, test=3)
    return folder


@pytest.fixture
def smears(pristine, tmp_path, monkeypatch):
    """A small synthetic dataset, in a fresh workspace that is the current folder."""
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(pristine, tmp_path / "smears")


@pytest.fixture
def cli(capsys):
    """Run a command line in this process, check its status, and return all that it printed."""

    def run(line, status=0):
        capsys.readouterr()
        found = main(shlex.split(line))
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    return run


@pytest.fixture
def checkpoint(tmp_path):
    """Write a local weights file for a small timm network."""

    def write(name="test_resnet", seed=0):
        import timm
        import torch
        from safetensors.torch import save_file

        torch.manual_seed(seed)
        save_file(timm.create_model(name).state_dict(), path := tmp_path / f"{name}.safetensors")
        return path

    return write

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from fusionpipe.data.synthetic import smear
from fusionpipe.errors import InputError
from fusionpipe.networks import on_cpu
from fusionpipe.networks.inference import open_network
from fusionpipe.networks.weights import find_weights

IMAGES = [smear("monocyte", np.random.default_rng(0))]


@pytest.fixture
def kept(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    return tmp_path / "fusionpipe"


def test_a_kept_network_gives_the_same_rows_without_torch(kept, checkpoint, tmp_path):
    path = checkpoint("mobilenetv2_100")
    np.save(tmp_path / "images", IMAGES)
    np.save(tmp_path / "rows", open_network(find_weights("mobilenetv2", path))(IMAGES))
    code = f"""if True:
        import pathlib, sys, numpy as np
        from fusionpipe.networks.inference import find_weights, open_network
        runner = open_network(find_weights("mobilenetv2", pathlib.Path("{path.name}")))
        assert np.array_equal(runner(np.load("images.npy")), np.load("rows.npy"))
        assert "torch" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


def test_a_damaged_or_unwritable_cache_changes_nothing(kept, checkpoint):
    weights = find_weights("test_resnet", checkpoint())
    expected, (file,) = open_network(weights, "logits")(IMAGES), kept.iterdir()
    whole = file.read_bytes()
    for damaged in whole[:-1000], whole[:-9000] + b"\x7f" * 4000 + whole[-5000:]:
        file.write_bytes(damaged)
        np.testing.assert_array_equal(open_network(weights, "logits")(IMAGES), expected)
        assert file.read_bytes() != damaged
    file.unlink()
    kept.rmdir()
    kept.write_text("a file in the folder's place")
    np.testing.assert_allclose(open_network(weights, "logits")(IMAGES), expected, atol=1e-5)


def test_weights_are_never_kept_under_another_digest_and_the_cache_is_bounded(kept, checkpoint, monkeypatch):
    weights = find_weights("test_resnet", checkpoint(seed=0).rename(kept.with_name("first.safetensors")))
    other = find_weights("test_resnet", checkpoint(seed=1))
    with pytest.raises(InputError, match="changed during the run"):
        open_network(replace(weights, path=other.path), "logits")
    first, (old,) = open_network(weights, "logits")(IMAGES), kept.iterdir()
    monkeypatch.setattr(on_cpu, "KEPT_BYTES", 1.5 * old.stat().st_size)
    assert not np.allclose(open_network(other, "logits")(IMAGES), first)
    (new,) = kept.iterdir()
    assert new != old


def test_an_interrupt_after_two_networks_are_freed_is_no_crash(checkpoint, tmp_path):
    code = f"""if True:
        import pathlib, signal
        from fusionpipe.networks.inference import find_weights, open_network
        weights = find_weights("test_resnet", pathlib.Path("{checkpoint().name}"))
        first, second = open_network(weights, "logits"), open_network(weights, "logits")
        del first, second
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits an ignored one
        signal.raise_signal(signal.SIGINT)"""
    assert (
        b"KeyboardInterrupt" in subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=tmp_path).stderr
    )

"""Files that users saved must open in every later release. Never regenerate a formats/v*.zip; add the next one.

Each holds a workspace made from synthetic smears: stores, results, a model for each classifier and trained weights,
with four of the images and what the models predicted for them. v1-blocks.zip adds a model for every block and view.
v2.zip and v3.zip have models of what those versions added. v3-weights.zip has weights of versions 2 and 3, and
release 0.2.0's results.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fusionpipe
from fusionpipe.cells import boxed, cell, locate, stain
from fusionpipe.cells.views import NEWEST, VIEWS
from fusionpipe.networks.build import load
from fusionpipe.networks.weights import MissingWeights, find_weights
from fusionpipe.report.publish import publish
from fusionpipe.store.features import intact, read_columns, read_features


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(Path(__file__).parent / "formats/v1.zip") as archive:
        archive.extractall()


def test_version_1_stores_results_and_weights_open(saved):
    (store,) = Path("features/smears").glob("dwt-*.h5")
    assert intact(store)
    assert (read_features(store).shape, read_columns(store)[0]) == ((24, 12), "dwt_approximation_mean")
    before = pd.read_csv("results/smears/results.csv")
    assert len(publish(Path("results/smears"))) == 2
    pd.testing.assert_frame_equal(pd.read_csv("results/smears/results.csv")[before.columns], before)
    assert load(find_weights("smears-cnn1", models=Path("models"))).size == 16


def test_version_1_models_predict_as_they_did(saved):
    expected = json.loads(Path("expected.json").read_text())
    assert len(expected) > 10
    for name, chances in expected.items():
        found = fusionpipe.predict(model=f"models/{name}.fusionpipe", images="images").filter(like="p_")
        np.testing.assert_allclose(found, chances, atol=0.02, err_msg=name)


@pytest.mark.parametrize("name", ["auto", "trained", "frame", "cell", "plain", "default"])
def test_no_constant_that_a_version_1_model_needs_has_changed(tmp_path, name):
    with zipfile.ZipFile(Path(__file__).parent / "formats/v1-blocks.zip") as archive:
        archive.extractall(tmp_path)
    path, expected = tmp_path / f"models/{name}.fusionpipe", json.loads((tmp_path / "expected.json").read_text())[name]
    if name == "default":  # it held the hub's DINOv2, which is not ours to commit
        try:
            weights = find_weights("dinov2")
        except MissingWeights:
            pytest.skip("needs the weights of DINOv2")
        with zipfile.ZipFile(path, "a") as archive:
            archive.write(weights.path, f"files/{weights.digest}.safetensors")
    found = fusionpipe.load_model(path, "cpu").predict(sorted(tmp_path.glob("images/*")))
    np.testing.assert_allclose(np.log(found.filter(like="p_") + 1e-4), np.log(np.add(expected["p"], 1e-4)), atol=0.02)
    assert found.flag.tolist() == expected["flag"]


@pytest.mark.parametrize(("version", "count"), [(2, 7), (3, 2)])
def test_later_models_predict_as_they_did(tmp_path, version, count):
    with zipfile.ZipFile(Path(__file__).parent / f"formats/v{version}.zip") as archive:
        archive.extractall(tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    assert len(expected) == count
    for name, values in expected.items():
        found = fusionpipe.load_model(tmp_path / f"models/{name}.fusionpipe").predict(sorted(tmp_path.glob("images/*")))
        np.testing.assert_allclose(found.filter(regex="^p_|^doubt"), values, atol=0.01, err_msg=name)


@pytest.mark.parametrize("name", ["adapter", "configured"])
def test_weights_of_versions_2_and_3_give_what_they_did(tmp_path, name):
    with zipfile.ZipFile(Path(__file__).parent / "formats/v3-weights.zip") as archive:
        archive.extractall(tmp_path)
    block = fusionpipe.BlockExtractor("own@logits", weights=tmp_path / f"{name}.safetensors")
    try:
        found = block.transform(sorted(tmp_path.glob("images/*")))
    except MissingWeights:
        pytest.skip("needs the weights of DINOv2")
    expected = json.loads((tmp_path / "expected.json").read_text())[name]
    rounding = {"adapter": 0.25, "configured": 0.01}  # the first was made in bfloat16, and is 0.19 from fp32
    np.testing.assert_allclose(found, expected, atol=rounding[name])


def test_the_results_of_release_0_2_open(tmp_path):
    with zipfile.ZipFile(Path(__file__).parent / "formats/v3-weights.zip") as archive:
        archive.extractall(tmp_path)
    before = pd.read_csv(table := tmp_path / "results/smears/results.csv")
    assert len(publish(table.parent)) == 2
    pd.testing.assert_frame_equal(pd.read_csv(table)[before.columns], before)


def test_no_constant_that_the_saved_images_miss_has_changed():
    """These act only on faint cells, on images without red cells, or in the box view. A change needs a new revision."""
    assert (locate.LEAST_CONTRAST, cell.LEAST_NUCLEUS) == (0.12, 0.18)
    assert stain.RED_CELL.tolist() == pytest.approx([0.14, 0.28, 0.22])
    assert (boxed.SIDE, boxed.SPAN, boxed.DEPTH, boxed.DOUBTFUL, boxed.MOST_CUT) == (112, 1.4, 2.44, 0.25, 0.3)


def test_a_new_model_holds_its_own_constants(smears, monkeypatch):
    path, images = fusionpipe.fit(dataset=smears, features="morphology,fch"), sorted(smears.glob("test/*/*"))
    before = fusionpipe.load_model(path).predict(images)
    for name in "GAMMA", "LIMIT":
        monkeypatch.setattr(f"fusionpipe.learn.classifiers.stacking.{name}", 1)
    monkeypatch.setitem(VIEWS, ("cell", 99), VIEWS["frame", 1])
    monkeypatch.setitem(NEWEST, "cell", 99)
    assert fusionpipe.load_model(path).predict(images).equals(before)


def test_newer_versions_are_refused_and_left_alone(saved, cli):
    (store,) = Path("features/smears").glob("dwt-*.h5")
    store.write_bytes(store.read_bytes().replace(b"fusionpipe-store 1", b"fusionpipe-store 2"))
    assert "format version 2" in cli("list", 2)
    np.savez(run := Path("results/smears/runs/new.npz"), record=np.frombuffer(b'{"format": 2}', np.uint8))
    with pytest.raises(fusionpipe.InputError, match="Upgrade"):
        publish(Path("results/smears"))
    with zipfile.ZipFile("new.model", "w") as archive:
        archive.writestr("about.json", '{"format": 4}')
    assert "format version 4" in cli("predict --model new.model --images images", 2)
    assert store.exists() and run.exists()

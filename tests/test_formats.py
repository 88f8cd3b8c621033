"""Files that users saved must open in every later release. Never regenerate a formats/v*.zip; add the next one.

Each holds a workspace made from synthetic smears: stores, results, a model for each classifier and trained weights,
with four of the images and what the models predicted for them.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fusionpipe
from fusionpipe.networks.build import load
from fusionpipe.networks.weights import find_weights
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


def test_newer_versions_are_refused_and_left_alone(saved, cli):
    (store,) = Path("features/smears").glob("dwt-*.h5")
    store.write_bytes(store.read_bytes().replace(b"fusionpipe-store 1", b"fusionpipe-store 2"))
    assert "format version 2" in cli("list", 2)
    np.savez(run := Path("results/smears/runs/new.npz"), record=np.frombuffer(b'{"format": 2}', np.uint8))
    with pytest.raises(fusionpipe.InputError, match="Upgrade"):
        publish(Path("results/smears"))
    with zipfile.ZipFile("new.model", "w") as archive:
        archive.writestr("about.json", '{"format": 2}')
    assert "format version 2" in cli("predict --model new.model --images images", 2)
    assert store.exists() and run.exists()

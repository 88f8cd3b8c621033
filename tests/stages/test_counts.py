"""What is counted, in which view, and at which brightness."""

import json
import shutil
import zipfile
from pathlib import Path

import cv2
import h5py
import numpy as np
import pandas as pd
import pytest

import fusionpipe
from fusionpipe.cells.views import View
from fusionpipe.data.dataset import open_dataset
from fusionpipe.data.sources import Sources
from fusionpipe.experiments.extraction import ensure_stores
from fusionpipe.extractors.blocks import Block
from fusionpipe.options.images import Data
from fusionpipe.specs import Hardware

QUICK = {"features": "morphology,fch", "clf": "lda"}


def convert(folder, change, suffix=".png"):
    for number, path in enumerate(sorted(folder.rglob("*.jpg"))):
        cv2.imwrite(str(path.with_suffix(suffix)), change(cv2.imread(str(path)), number))
        path.unlink()


def edit(model, member, change):
    with zipfile.ZipFile(model) as source, zipfile.ZipFile("edited.model", "w") as target:
        for name in source.namelist():
            data = source.read(name)
            if name == member:
                change(value := json.loads(data))
                data = json.dumps(value)
            target.writestr(name, data)
    return "edited.model"


def as_released(model):
    del model["without_cell"], model["scales"]


@pytest.mark.parametrize("view", ["cell", "frame"])
def test_only_cells_are_counted_and_all_else_is_named(smears, cli, view):
    cli(f"fit --dataset smears --features morphology,fch --view {view}")
    cv2.imwrite("smears/test/blank.png", np.full((200, 200, 3), 220, np.uint8))
    Path("smears/test/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    Path("smears/test/raw.dng").touch()
    Path("smears/test/loop.jpg").symlink_to("loop.jpg")
    printed = cli("predict --images smears/test")
    assert all(text in printed for text in ("12 white cells", "25.0%", "1 of 13", "phone.HEIC", "raw.dng", "loop.jpg"))
    blank = pd.read_csv("results/predictions.csv").set_index("path").loc["blank.png"]
    assert blank.dropna().to_dict() == {"flag": "no white cell found"}


def test_a_workspaces_figures_are_not_cells(smears):
    model = fusionpipe.fit(dataset=smears, **QUICK)
    shutil.copytree(smears / "test", "results/smears/figures")
    assert len(fusionpipe.predict(model=model, images=".", workspace="elsewhere")) == 60


def test_a_set_without_cells_is_seen_whole_and_still_labelled(smears, capsys):
    convert(smears, lambda image, number: image[..., 1] if number % 10 else image)
    rows = fusionpipe.classify(dataset=smears, **QUICK)
    assert (set(rows.view), rows.n_without_cell.sum()) == ({"frame"}, 54)
    assert "frame is used for all" in capsys.readouterr().err
    assert (fusionpipe.predict(model=fusionpipe.fit(**QUICK), images=smears).label != "").all()
    assert set(fusionpipe.classify(**QUICK, view="cell").view) == {"cell"}
    older = edit(fusionpipe.fit(**QUICK, view="cell"), "model.json", as_released)
    assert (fusionpipe.predict(model=older, images=smears).label != "").all()


def test_a_few_images_without_a_cell_are_counted(smears, cli):
    cv2.imwrite("smears/train/monocyte/blank.png", np.full((200, 200, 3), 220, np.uint8))
    for stage in "classify", "fit":
        assert "1 of 61 images" in cli(f"{stage} --dataset smears --features morphology --clf lda")
    assert pd.read_csv("results/smears/results.csv").n_without_cell.tolist() == [1, 0]
    older = edit("models/smears.fusionpipe", "model.json", as_released)
    assert (fusionpipe.predict(model=older, images="smears/train").label == "").sum() == 1


def test_deep_files_share_a_scale_in_stores_and_in_predictions(smears):
    def stored(**options):
        with h5py.File(fusionpipe.features(dataset=smears, features="dwt", view="frame", **options).store[0]) as file:
            return file["features"][:]

    convert(smears, lambda image, number: image.astype(np.uint16) * 4, ".tif")
    before, first = stored(), min(smears.glob("train/*/*"))
    cv2.imwrite(str(first), cv2.imread(str(first), cv2.IMREAD_UNCHANGED) * 2)
    np.testing.assert_array_equal(stored(), stored(workspace="fresh"))
    np.testing.assert_allclose(stored()[:12, 0], before[:12, 0] / 4, rtol=0.02)
    model = fusionpipe.fit(dataset=smears, features="dwt", view="frame", clf="logistic")
    alone, together = (fusionpipe.predict(model=model, images=images) for images in (smears / "test", smears))
    np.testing.assert_allclose(alone.filter(like="p_"), together.filter(like="p_")[:12], atol=1e-5)


def test_rows_of_the_first_view_revision_are_kept_only_where_they_are_right(smears):
    def stores():
        sources = Sources(open_dataset(Data(dataset=smears).data))
        return [ensure_stores(sources, [Block("dwt", View("cell", "none", n), 1)], Hardware())[0] for n in (1, 2, 3)]

    assert len(set(stores())) == 1
    image = cv2.imread(str(min(smears.rglob("*.jpg"))))
    cv2.imwrite("smears/test/eosinophil/a.png", np.pad(image, [(150, 150), (90, 90), (0, 0)], constant_values=33))
    cv2.imwrite(
        "smears/test/eosinophil/b.png", np.pad(image // 4 * 3, [(40, 40), (40, 40), (0, 0)], constant_values=255)
    )
    first, second, third = (h5py.File(store)["features"][:] for store in stores())
    assert np.flatnonzero((first != second).any(1)).tolist() == [0]
    assert np.flatnonzero((second != third).any(1)).tolist() == [1]


@pytest.mark.parametrize(
    ("member", "change"),
    [
        ("about.json", lambda about: about.pop("blocks")),
        ("about.json", lambda about: about["blocks"].reverse()),
        ("about.json", lambda about: about["blocks"][0].pop("recipe")),
        ("about.json", lambda about: about["classes"].reverse()),
        ("model.json", lambda model: model["novelty"]["state"].pop("limit")),
        ("model.json", lambda model: model.update(sharpness="high")),
        ("model.json", lambda model: model.clear()),
    ],
)
def test_an_edited_model_gets_a_clear_error(smears, cli, member, change):
    edit(fusionpipe.fit(dataset=smears / "test", **QUICK), member, change)
    assert "was edited" in cli("predict --model edited.model --images smears/test", 2)

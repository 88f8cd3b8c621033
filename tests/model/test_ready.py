import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

import fusionpipe
from fusionpipe.data.decode import decode
from fusionpipe.model.novelty import Head
from fusionpipe.networks.weights import READY_FILE, MissingWeights, find_weights

NORMAL = ["basophil", "eosinophil", "lymphocyte", "monocyte", "neutrophil"]


@pytest.fixture(scope="module")
def ready():
    try:
        find_weights("dinov2")
    except MissingWeights:
        pytest.skip("needs the weights of DINOv2")
    return fusionpipe.load_model("ready")


def test_the_package_holds_under_5_mb_of_weights():
    weights = [path for kind in ("safetensors", "npz") for path in READY_FILE.parents[1].rglob(f"*.{kind}")]
    assert READY_FILE in weights
    assert sum(path.stat().st_size for path in weights) < 5e6


def test_it_is_the_default_and_labels_cells_that_it_never_saw(ready, real_data, tmp_path):
    rows = fusionpipe.predict(images=real_data / "raabin/TestA", workspace=tmp_path)
    assert list(rows.columns[2:-2]) == [f"p_{name}" for name in [*NORMAL, "immature granulocyte", "erythroblast"]]
    assert np.mean(rows.label == rows.path.str.split("/").str[0].str.lower()) > 0.93
    assert np.mean(rows.flag != "") < 0.15


def test_a_cast_a_tight_crop_and_a_small_copy_keep_the_label(ready, real_data):
    paths = sorted(real_data.glob("raabin/TestA/*/*"))[::5]
    images, labels = [decode(path) for path in paths], [path.parent.name.lower() for path in paths]
    for change in (
        lambda image: np.uint8(image * [0.7, 0.9, 1]),
        lambda image: image[130:-130, 130:-130],
        lambda image: cv2.resize(image, (150, 150), interpolation=cv2.INTER_AREA),
    ):
        assert np.mean(ready.predict(list(map(change, images))).label == labels) > 0.8


def test_a_cell_gets_the_same_chances_alone_and_in_company(ready, pristine):
    images = sorted(pristine.glob("train/*/*"))[::2]
    together = ready.predict(images).filter(like="p_")
    assert together.notna().any(axis=None)
    for row in 0, 9, 23:
        np.testing.assert_allclose(ready.predict(images[row]).iloc[0, 2:-2].astype(float), together.iloc[row], 1e-4)


def test_platelets_and_bare_glass_get_no_label(ready, real_data):
    images = [*sorted(real_data.glob("pbc/*/platelet/*"))[:40], np.full((200, 200, 3), 220, np.uint8)]
    assert np.mean(ready.predict(images).label == "") > 0.9


def test_it_is_never_scored_on_its_training_images(ready, real_data, tmp_path, cli):
    given = f"--dataset {real_data}/marrow --workspace {tmp_path} --rename EOS=eosinophil,MON=monocyte"
    assert "was trained on" in cli(f"classify {given} --model ready", 2)
    assert "was trained on" in cli(f"classify {given} --features ready --clf lda", 2)


def test_its_training_images_are_known_when_saved_again(ready, real_data, smears, cli):
    for path in sorted(real_data.glob("marrow/*/EOS/**/*.jpg"))[:10]:
        (folder := Path("again/eosinophil")).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{path.stem}.png"), cv2.resize(cv2.imread(str(path)), (224, 224))[::-1])
    assert "was trained on" in cli("classify --dataset again --model ready", 2)
    shutil.copy(next(folder.iterdir()), smears / "train/eosinophil")
    assert "1 images are left out" in cli("classify --dataset smears/train --model ready")


def test_a_new_class_alone_leaves_the_normal_cells_as_they_were(ready, real_data, smears):
    Path("few/platelet").mkdir(parents=True)
    platelets, cells = sorted(real_data.glob("pbc/*/platelet/*")), sorted(real_data.glob("raabin/TestA/*/*"))[::8]
    for path in platelets[:5]:
        shutil.copy(path, "few/platelet")
    taught = fusionpipe.load_model(fusionpipe.fit(dataset="few", base="ready"))
    assert np.mean(taught.predict(cells).label == ready.predict(cells).label) > 0.95
    assert np.mean(taught.predict(platelets[5:25]).label == "platelet") > 0.6


def test_a_few_cells_teach_it_a_new_class_and_it_keeps_the_others(ready, smears):
    for split in "train", "test":
        (smears / split / "eosinophil").rename(smears / split / "Drawn cell")
    shutil.rmtree(smears / "train/monocyte")
    model = fusionpipe.fit(dataset=smears, base="ready")
    assert model.stat().st_size < 5e6
    assert fusionpipe.load_model(model).classes == [*ready.classes, "Drawn cell"]
    assert (
        fusionpipe.classify(dataset=smears, model=model, classes="drawn cell,lymphocyte,neutrophil").accuracy[0] > 0.8
    )
    assert len(pd.read_csv(Path("results/smears/results.csv"))) == 1


def test_a_label_is_flagged_if_it_is_unsure_or_much_less_sure_than_its_fellows():
    head = Head(np.zeros((3, 1)), np.zeros(3), 0.5)
    assert 0.07 < head.most_doubt([0.07] * 40 + [0.3] * 10) < 0.3
    assert head.most_doubt([0.07] * 10 + [0.3]) == head.most_doubt([0.9] * 50) == 0.5
    assert head.most_doubt([0.01] * 49 + [0.1]) > 0.1

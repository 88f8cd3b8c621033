import os
import subprocess
import sys
from pathlib import Path

import cv2
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import fusionpipe
from fusionpipe.errors import InputError
from fusionpipe.experiments.results import load_results
from fusionpipe.experiments.study import study
from fusionpipe.options import Data
from fusionpipe.recall import open_remembered
from fusionpipe.report.board import leaderboard
from fusionpipe.report.methods import describe

TRAIN = "train --dataset smears --network cnn1 --size 32 --batch 8 --device cpu"


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("fusionpipe.report.page.write_page", lambda *_: "")


def test_a_trained_network_is_a_block_that_never_scores_its_own_images(smears, cli):
    cli(f"{TRAIN} --epochs 12")
    assert pd.read_csv("results/smears/results.csv").set_index("protocol").accuracy["test"] > 0.6
    assert len(list(Path("results/smears/figures").glob("*grad-cam.png"))) == 1
    assert "protocol=test" in cli("classify --dataset smears --features smears-cnn1", 2)
    assert fusionpipe.classify(dataset=smears, features="smears-cnn1,morphology", protocol="test").accuracy[0] > 0.6
    for path in smears.glob("train/*/*"):
        (folder := Path("mirrored", path.parent.name)).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / path.name), cv2.imread(str(path))[:, ::-1])
    assert "or on their copies" in cli("classify --dataset mirrored --features smears-cnn1", 2)
    model = fusionpipe.fit(dataset=smears, features="smears-cnn1", clf="logistic")
    assert len(fusionpipe.predict(model=model, images="smears/test")) == 12


def test_a_network_trained_in_each_fold_is_fused_there_and_knows_no_held_out_label(smears, cli):
    train = {
        "dataset": smears,
        "network": "cnn1",
        "size": 32,
        "batch": 8,
        "epochs": 12,
        "protocol": "grouped-cv",
        "folds": 2,
    }
    rows = fusionpipe.train(**train, features="morphology", clf="lda")
    assert list(rows.features) == ["cnn1", "morphology,cnn1-tuned-in-folds"]
    assert rows.accuracy[1] > 0.7 and rows.n_images[1] == 48 and rows.folds.nunique() == 1
    assert "in each fold" in cli(f"fit --dataset smears --experiment {rows.experiment[1]}", 2)
    board = {entry.main.row.classifier: entry for entry in leaderboard(load_results(Path("results/smears")))}
    assert not study(board["lda"].main, open_remembered(Data(dataset=smears), blocks=False)[1], True, 3).learning
    fused, alone = (describe(board[name], "smears").paragraphs[0] for name in ("lda", "network"))
    assert "trained anew on each fold" in fused and "SHA-256" not in fused
    assert "cnn1 at 32 pixels was trained from random weights" in alone and "at most 12 epochs" in alone
    for seed in 0, 1:
        fusionpipe.train(**train | {"epochs": 1}, seed=seed, features="morphology", clf="lda")
    entries = leaderboard(load_results(Path("results/smears")))
    assert sorted(entry.seeds for entry in entries if entry.main.row.classifier == "lda") == [[0], [0, 1]]
    for index, path in enumerate(sorted(smears.glob("train/*/*"))):
        (folder := Path("arbitrary", "abcd"[index % 4])).mkdir(parents=True, exist_ok=True)
        path.rename(folder / f"{index}.jpg")
    assert fusionpipe.train(**train | {"dataset": "arbitrary"}, clf="fine-knn").accuracy[1] < 0.45


def test_seen_images_stay_refused_as_a_table_and_as_copies_of_lost_files(smears, cli):
    cli(f"{TRAIN} --epochs 1")
    for name in "t.csv", "t.mat":
        cli(f"export --dataset smears --features smears-cnn1 --out {name}")
        assert "network behind" in cli(f"classify --dataset smears --features {name} --workspace other", 2)
    rows = fusionpipe.classify(dataset=smears, features="t.csv", clf="lda", protocol="test")
    table = pd.read_csv("t.csv").set_index("path").filter(like="cnn1")
    assert rows.n_features[0] == table.shape[1]
    (3 * table + 1).rename(columns=lambda name: name.replace("smears-cnn1", "x")).to_csv("bare.csv")
    assert "network behind" in cli("classify --dataset smears --features bare.csv", 2)
    for path in smears.glob("train/*/*"):
        (folder := Path("copies", path.parent.name)).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{path.stem}.png"), cv2.resize(cv2.imread(str(path))[::-1], (240, 180)))
    smears.rename("moved")
    assert "48 of the images" in cli("classify --dataset copies --features smears-cnn1", 2)
    assert len(fusionpipe.classify(dataset="moved/test", features="smears-cnn1", clf="lda", folds=3)) == 1


def test_truncated_weights_are_trained_again(smears, cli):
    cli(f"{TRAIN} --epochs 1")
    (path,) = Path("models").glob("*.safetensors")
    whole = {key: value.clone() for key, value in load_file(path).items()}
    path.write_bytes(path.read_bytes()[:-100])
    assert "trained again" in cli(f"{TRAIN} --epochs 1")
    torch.testing.assert_close(load_file(path), whole)


def test_a_killed_run_resumes_to_the_same_weights(smears, cli, monkeypatch):
    for name in "OMP_NUM_THREADS", "MKL_NUM_THREADS":  # rounding depends on them, and a Dask cluster sets them to 1
        monkeypatch.setenv(name, str(torch.get_num_threads()))
    line = f"{TRAIN} --epochs 6 --view frame"
    with subprocess.Popen(
        [sys.executable, "-m", "fusionpipe", *line.split()], stdout=subprocess.PIPE, text=True
    ) as process:
        next(text for text in process.stdout if text.startswith("Epoch 2:"))
        process.kill()
    assert "Resuming after epoch" in cli(line)
    cli(f"{line} --workspace clean")
    resumed, clean = (load_file(next(Path(folder).glob("models/*.safetensors"))) for folder in (".", "clean"))
    torch.testing.assert_close(resumed, clean)


def test_sweeps_folds_and_selective_clahe(smears, checkpoint):
    small = {"dataset": smears, "network": "cnn1", "size": 16, "epochs": 1, "view": "frame"}
    rows = fusionpipe.train(**small, batch=[8, 16], lr=[1e-6, 1e-7], trials=2, clahe_below=0.99)
    assert (rows.extras.nunique(), rows.enhance.tolist()) == (2, ["none", "clahe"] * 2)
    rows = fusionpipe.train(
        **small | {"network": "test_resnet"}, weights=f"test_resnet={checkpoint()}", protocol="grouped-cv", folds=2
    )
    assert (rows.n_images[0], len(os.listdir("models/folds"))) == (48, 3)  # noqa: PTH208


def test_training_faults_get_clear_messages(smears, cli, monkeypatch):
    assert "diverged" in cli(f"{TRAIN} --epochs 3 --lr 1e9", 2)
    assert "does not exist" in cli("train --dataset smears --network alexnet --weights alexnet=none.pth", 2)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 1000}))
    assert "too little memory for batch=8" in cli(TRAIN, 2)


def test_reproduce_marks_stand_ins_and_says_what_is_missing(smears, checkpoint, monkeypatch):
    monkeypatch.setattr("fusionpipe.networks.weights._from_hub", lambda name: Path("offline").read_text())
    with pytest.raises(InputError, match="stand_in=vgg19=OTHER"):
        fusionpipe.reproduce(
            paper="hybrid-handcrafted",
            dataset=smears,
            stand_in="mobilenet=test_resnet",
            weights=f"test_resnet={checkpoint()}",
        )
    rows = pd.read_csv("results/smears/hybrid-handcrafted.csv").set_index("experiment")
    assert rows.note.fillna("").to_dict() == {
        "MobileNet": "test_resnet stands in for mobilenet.",
        "handcrafted": "",
        "MobileNet + handcrafted": "test_resnet stands in for mobilenet.",
    }
    assert rows[["paper's protocol", "honest: grouped-cv", "honest: test"]].notna().all(axis=None)


def test_reproduce_trains_only_what_is_named_on_a_stand_in_for_the_papers_set(smears, monkeypatch):
    images = sorted(Path(smears).glob("train/*/*"))
    for index, path in enumerate(images):
        code = ["BA", "EO", "LY", "MO", "BNE", "SNE", "ERB"][index % 7]
        Path("data/pbc/cells").mkdir(parents=True, exist_ok=True)
        Path(f"data/pbc/cells/{code}_{index}.jpg").write_bytes(path.read_bytes())
    monkeypatch.setenv("FUSIONPIPE_DATA", "data")
    given = {"paper": "transfer-clahe", "stand_in": "marrow=pbc,vgg16=cnn1", "epochs": 1, "per_class": 4, "size": 16}
    rows = fusionpipe.reproduce(**given, only="vgg16", clahe_below=1)
    assert rows[["experiment", "published"]].values.tolist() == [["VGG16", 81], ["VGG16 + CLAHE", 95.8]]
    assert "stand in for the marrow set" in rows.note[0] and "size=16" in rows.note[0]
    assert Path("results/pbc-six/transfer-clahe.csv").exists()
    with pytest.raises(InputError, match="trains no network"):
        fusionpipe.reproduce(paper="addition-net-aco", only="vgg16")

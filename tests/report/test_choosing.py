"""Searching fusions, and fitting a row of the leaderboard."""

import zipfile
from pathlib import Path

import numpy as np
from hypothesis import given, strategies

import fusionpipe
from fusionpipe.experiments.refit import inputs_of
from fusionpipe.experiments.results import load_results
from fusionpipe.experiments.search import finalists, search_forwards
from fusionpipe.options import Data
from fusionpipe.recall import open_remembered

QUICK = {"dataset": "smears", "view": "frame", "protocol": "grouped-cv"}


@given(strategies.lists(strategies.integers(-5, 5), min_size=4, max_size=9))
def test_the_search_finds_the_blocks_that_help_and_stays_within_its_budget(worth):
    blocks = list(range(len(worth)))
    steps = search_forwards(blocks, lambda fusions: [0.5 + sum(worth[i] for i in own) / 100 for own in fusions])
    assert steps[-1] == ([i for i in blocks if worth[i] > 0] or [np.argmax(worth)])
    assert [len(step) for step in steps] == list(range(1, len(steps) + 1))
    assert steps[-1] in (chosen := finalists(blocks, steps)) and sum(map(len, chosen)) < 2 * len(blocks)


def test_compare_with_no_options_compares_fusions(smears, monkeypatch):
    monkeypatch.setattr("fusionpipe.stages.compare.write_report", lambda *_: None)
    monkeypatch.setattr("fusionpipe.stages.compare.USUAL_CLASSIFIERS", "fine-knn,lda")
    fusionpipe.features(dataset=smears, features="glcm,lbp,dwt,fch", view="frame")
    rows = fusionpipe.compare()
    rows["blocks"] = rows.features.str.count(",") + 1
    scouted = rows.query("classifier == 'lda' and protocol == 'grouped-cv'").blocks.value_counts()
    assert (scouted[1], scouted[2], scouted[4]) == (4, 3, 1)
    assert not rows.duplicated(["experiment", "protocol"]).any()
    assert 4 < rows.query("classifier == 'fine-knn' and protocol == 'test'").blocks.sum() < 8
    assert len(fusionpipe.compare(clf="lda", protocol="grouped-cv")) == 5


def test_a_row_is_fitted_as_it_was_scored(smears, cli, checkpoint):
    method = {"features": "dwt:5,test_resnet@logits:7", "selector": "random", "clf": "logistic", "extras": "balance"}
    method |= {"enhance": "clahe", "turns": 2, "precision": "fp32", "weights": f"test_resnet={(file := checkpoint())}"}
    row = fusionpipe.classify(**QUICK, **method, seed=[3, 4]).experiment[1]
    images = sorted(smears.glob("test/*/*_000.jpg"))
    by_id = fusionpipe.load_model(fusionpipe.fit(experiment=row, model="a"))
    by_hand = fusionpipe.load_model(fusionpipe.fit(view="frame", seed=4, model="b", **method))
    assert by_id.about["experiment"] == row and by_id.blocks[1].recipe == by_hand.blocks[1].recipe
    assert by_id.predict(images).equals(by_hand.predict(images))
    file.rename("moved.safetensors")
    checkpoint(seed=1)
    assert "other weights of test_resnet" in cli("fit --experiment best", 2)
    assert "with seed 3" in cli("fit --experiment best --weights test_resnet=moved.safetensors")


def test_a_row_that_cannot_be_fitted_is_refused(smears, cli):
    assert "no results yet" in cli("fit --dataset smears --experiment best", 2)
    fusionpipe.classify(**QUICK | {"protocol": "test"}, features="dwt", clf="lda")
    assert "only grouped-cv ranks" in cli("fit --experiment best", 2)
    assert "no experiment 'abc'" in cli("fit --experiment abc", 2)
    assert "clf= cannot be used" in cli("fit --experiment best --clf lda", 2)
    fusionpipe.classify(**QUICK, features="dwt", clf="lda", classes="monocyte,lymphocyte")
    assert "on the classes lymphocyte, monocyte," in cli("fit --experiment best", 2)
    said = cli("fit --experiment best --classes monocyte,lymphocyte")
    assert "with 24 images" in said and "rank 1 of 1" in said and "other images" not in said
    min(smears.glob("train/monocyte/*")).unlink()
    assert "scored on other images" in cli("fit --experiment best --classes monocyte,lymphocyte")
    fusionpipe.export(features="dwt", view="frame", out="mine.csv")
    fusionpipe.classify(**QUICK, features="mine.csv", clf="lda")
    assert "cannot compute mine.csv" in cli("fit --experiment best", 2)
    row = fusionpipe.classify(model="models/smears.fusionpipe").experiment[0]
    assert "already fitted" in cli(f"fit --experiment {row}", 2)


def test_a_row_of_the_first_release_is_fitted_only_by_the_method_that_it_scored(smears, cli):
    with zipfile.ZipFile(Path(__file__).parents[1] / "formats/v1.zip") as archive:
        archive.extractall(members=[name for name in archive.namelist() if name.startswith("results/")])
    runs = {run.row.classifier: run for run in load_results(Path("results/smears"))}
    assert "earlier version of its selector" in cli("fit --dataset smears --experiment best", 2)
    assert "fit features=smears-cnn1" in cli(f"fit --experiment {runs['network'].row.experiment}", 2)
    inputs = inputs_of(runs["mlp"], open_remembered(Data())[1], {}, "cpu")
    assert [(each.label, each.keep, each.block.view.name) for each in inputs] == [
        ("dwt", None, "cell"),
        ("glcm", 4, "cell"),
    ]

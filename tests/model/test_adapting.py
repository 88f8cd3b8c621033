import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusionpipe
from fusionpipe.data.synthetic import write_smears
from fusionpipe.learn.classifiers.adapted import Adapted
from fusionpipe.learn.classifiers.taught import Taught
from fusionpipe.learn.fusion import Reduction, SerialFusion
from fusionpipe.model.asking import worth_labelling
from fusionpipe.model.model import Model, Prediction
from fusionpipe.model.novelty import Head
from fusionpipe.store.features import describe

QUICK = {"features": "morphology", "clf": "logistic"}


def test_five_rows_per_class_undo_a_shift_and_a_class_without_any_is_kept():
    rng, y = np.random.default_rng(0), np.arange(400) % 4
    centres = rng.normal(size=(4, 30))
    base = fusionpipe.Logistic().fit(centres[y] + rng.normal(size=(400, 30)), y)
    X = centres[y] + rng.normal(size=(400, 30)) + 0.6 * (centres[0] - centres[1]) * (y == 1)[:, None]
    few = np.flatnonzero(y < 3)[:15]
    right = Adapted(base, 1, 4).fit(X[few], y[few]).decision_function(X).argmax(1) == y
    assert right[y == 1].mean() > 0.7 > 0.5 > np.mean(base.predict(X[y == 1]) == 1)
    assert right[y == 3].mean() > 0.9


def clusters(seed):
    """Return a model that knows three of four clusters, with rows of all four and their names."""
    rng, y = np.random.default_rng(seed), np.arange(200) % 4
    X, names = 2 * rng.normal(size=(4, 30))[y] + rng.normal(size=(200, 30)), np.array(list("abcd"))[y]
    fusion = SerialFusion.of([Reduction(None, np.zeros_like(X), y, None)], False)
    head = Head(np.zeros((5, 30)), np.zeros(5), 0.5)
    return Model([], {}, list("abc"), fusion, fusionpipe.Logistic().fit(X[y < 3], y[y < 3]), 1, head), X, names


def called(model, X):
    return np.array(model.classes)[model.classify([X])[0].argmax(1)]


@given(st.integers(0, 50), st.integers(1, 10))
def test_a_new_class_alone_takes_over_no_other(seed, count):
    model, X, names = clusters(seed)
    few = np.flatnonzero(names == "d")[:count]
    right = called(model.adapt([X[few]], names[few], few), X) == names
    assert right[names != "d"].mean() > 0.97 and right[few].all()
    assert count < 5 or right[names == "d"].mean() > 0.8


@given(st.integers(0, 50), st.integers(1, 19))
def test_rounds_of_labels_add_up_and_the_later_label_wins(seed, cut):
    model, X, names = clusters(seed)
    first, second, both = np.arange(cut + 1), np.arange(cut, 20), np.arange(20)
    slip = np.where(first == cut, "b" if names[cut] == "a" else "a", names[first])
    twice = model.adapt([X[first]], slip, first).adapt([X[second]], names[second], second)
    once = model.adapt([X[both]], names[both], both)
    np.testing.assert_allclose(*(each.classifier.correction.coef_ for each in (twice, once)), atol=1e-4)


def test_a_saved_model_is_scored_narrowed_and_taught_a_class(smears, cli):
    model = fusionpipe.fit(dataset=smears, classes="lymphocyte,monocyte,neutrophil", **QUICK)
    cv2.imwrite("smears/test/monocyte/blank.png", np.full((200, 200, 3), 220, np.uint8))
    (row,) = fusionpipe.classify(dataset=smears, model=model).itertuples()
    assert (row.n_images, row.accuracy, row.n_without_cell, "eosinophil" in row.note) == (10, 0.9, 1, True)
    narrow = fusionpipe.predict(model=model, images="smears/test", classes="Monocytes,lymphocyte")
    assert set(narrow.label) == {"", "lymphocyte", "monocyte"}
    assert narrow.filter(like="p_").dropna().sum(axis=1).tolist() == pytest.approx([1] * 12)
    assert (narrow.flag[narrow.path.str.startswith("neutrophil")] != "").all()
    taught = fusionpipe.fit(dataset=smears, base=model, model="taught.model")
    assert fusionpipe.classify(dataset=smears, model=taught).accuracy[0] == 12 / 13
    assert "model taught" in Path(cli("report --dataset smears").split("Report: ")[1].splitlines()[0]).read_text(
        "utf-8"
    )
    for path in smears.glob("train/*/*"):
        (folder := Path("saved-again", path.parent.name)).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{path.stem}.png"), cv2.imread(str(path)))
    assert "was trained on 36" in cli(f"classify --dataset saved-again --model {model}", 2)
    assert "clf= cannot be used" in cli(f"fit --dataset smears --base {model} --clf lda", 2)


def test_the_cells_that_predict_asks_for_teach_the_model(smears, cli):
    model = fusionpipe.fit(dataset=smears, **QUICK)
    write_smears(Path("new"), train=12, test=0, seed=1)  # blurred training images would be known as copies
    for path in Path("new/train").rename("blurred").rglob("*.jpg"):
        cv2.imwrite(str(path), cv2.GaussianBlur(cv2.imread(str(path)), (0, 0), 2))
    assert "20 cells most worth labelling" in cli("predict --images blurred")
    asked = pd.read_csv(sheet := "results/predictions-to-label.csv")
    asked.assign(label=asked.path.str.split("/").str[0]).to_csv(sheet, index=False)
    assert "with 20 images" in cli(f"fit --base {model} --dataset blurred --labels {sheet} --model new.model")
    assert {describe(store)["images"] for store in Path("features/blurred").glob("*.h5")} == {20}
    (row,) = fusionpipe.classify(dataset="blurred", model="new.model").itertuples()  # the folders are its labels again
    assert (row.n_images, row.accuracy > 0.9) == (28, True)


def test_copies_of_the_examples_are_not_scored_from_another_folder(smears):
    base = fusionpipe.fit(dataset=smears, **QUICK)
    write_smears(Path("new"), train=3, test=0, seed=1)
    model = fusionpipe.fit(dataset="new", base=base, model="new.model")
    for path in Path("new").glob("train/monocyte/*"):
        image = cv2.imread(str(path))
        turn = cv2.getRotationMatrix2D((image.shape[1] / 2, image.shape[0] / 2), 25, 1)
        cv2.imwrite(f"smears/test/monocyte/turned-{path.name}", cv2.warpAffine(image, turn, image.shape[1::-1]))
    (row,) = fusionpipe.classify(dataset=smears, model=model).itertuples()
    assert (row.n_images, "3 images are left out" in row.note) == (12, True)
    assert str(Path.cwd()).encode() not in model.read_bytes()


def test_scattered_examples_take_no_cells_that_the_base_knows(smears):
    model = fusionpipe.load_model(fusionpipe.fit(dataset=smears, **QUICK))
    X = model.novelty.known(model.fusion)
    odd = 3 * np.random.default_rng(0).normal(size=(5, X.shape[1]))
    correction = Adapted(model.classifier, model.sharpness, 5).fit(odd, codes := np.full(5, 4))
    for known, kept in (X[:0], False), (X[::2], True):
        found = Taught(correction, 5, (odd, codes, np.arange(5)), known).decision_function(X[1::2]).argmax(1)
        assert (np.mean(found != 4) > 0.9) == kept


def test_a_name_that_may_be_short_for_a_known_class_is_refused(smears, cli):
    fusionpipe.fit(dataset=smears, model="base.model", **QUICK)
    for old, new in ("neutrophil", "NEUT"), ("monocyte", "monoblast"):
        shutil.copytree(smears / "train" / old, Path("few", new))
    assert "rename=NEUT=neutrophil." in cli(line := "fit --dataset few --base base.model", 2)
    assert "New classes: monoblast." in cli(f"{line} --rename NEUT=neutrophil")
    assert "give base=ready" in cli("fit --dataset few --model ready", 2)
    with pytest.raises(fusionpipe.InputError, match="not a Model object"):
        fusionpipe.fit(dataset="few", base=fusionpipe.load_model("base.model"))


def test_namesakes_are_pooled_under_their_folders(smears):
    for seed, lab in enumerate("ab"):
        write_smears(Path(lab, "images"), train=4, test=0, seed=seed)
    rows = fusionpipe.classify(dataset="a/images,b/images", protocol="leave-one-set-out", **QUICK)
    assert set(rows.test_set) == {"a-images", "b-images"}


@given(st.lists(st.tuples(st.sampled_from(["", "a", "b", "c"]), st.floats(0, 1)), max_size=200))
def test_twenty_distinct_cells_are_asked_for_or_none(cells):
    asked = worth_labelling([Prediction(str(i), label, [], "", doubt) for i, (label, doubt) in enumerate(cells)])
    assert len({each.path for each in asked if each.label}) == len(asked) in (0, 20)


def test_a_pool_holds_out_each_set_and_reuses_its_rows(smears, monkeypatch):
    write_smears(other := Path("other"), train=4, test=0, seed=1)
    (other / "train/monocyte").rename(other / "train/MONOCYTES")
    shutil.rmtree(other / "train/neutrophil")
    for dataset in smears, other:
        fusionpipe.features(dataset=dataset, features="morphology")
    monkeypatch.setattr("fusionpipe.extractors.extract._measure", None)
    rows = fusionpipe.classify(dataset=[smears, other], protocol="leave-one-set-out", **QUICK)
    assert rows.set_index("test_set").n_images.to_dict() == {"smears": 45, "other": 12}
    assert rows.accuracy.min() > 0.8
    assert fusionpipe.classify(dataset="smears+other", protocol="leave-one-set-out", **QUICK).equals(rows)
    with pytest.raises(fusionpipe.InputError, match="several sets"):
        fusionpipe.classify(dataset=smears, protocol="leave-one-set-out", **QUICK)

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import h5py
import numpy as np
import pandas as pd
import pytest

import fusionpipe
from fusionpipe.data.dataset import open_dataset
from fusionpipe.data.synthetic import write_smears
from fusionpipe.experiments.inputs import choose_inputs
from fusionpipe.extractors import extract
from fusionpipe.specs import BlockSpec, DatasetSpec

ROOT = Path(__file__).parents[2]


@pytest.fixture
def measured(monkeypatch):
    """Count the rows that handcrafted blocks compute."""
    calls, original = [], extract._measure
    monkeypatch.setattr(
        extract, "_measure", lambda block, picture: calls.append(block.name) or original(block, picture)
    )
    return calls


def test_features_then_classify(smears, cli, checkpoint):
    (smears / "train/monocyte/bad.jpg").write_text("not an image")
    printed = cli(
        f"features --dataset smears --features glcm,morphology,test_resnet --weights test_resnet={checkpoint()}"
    )
    assert "bad.jpg is unreadable and left out: not a JPEG" in printed
    for store in Path("features/smears").glob("*.h5"):
        with h5py.File(store) as file:
            assert file["features"].shape == (60, len(file["columns"]))
            assert (file["features"].dtype, file.attrs["format_version"]) == (np.float32, 1)
            assert file["paths"].asstr()[0] == "test/eosinophil/synthetic_test_eosinophil_000.jpg"
    assert "From earlier runs" in cli("classify --selector aco --clf cubic-svm")
    results = pd.read_csv("results/smears/results.csv")
    assert results.protocol.tolist() == ["grouped-cv", "test"]
    assert set(results.features) == {"glcm,morphology,test_resnet"}
    assert results.accuracy.min() > 0.8
    code = "import sys, fusionpipe.cli as c; print(c.main(['classify', '--features=glcm']), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("0 False\n")


def test_one_seed_gives_one_result(smears):
    options = {"dataset": smears, "features": "lbp:2", "selector": "aco", "clf": "mlp", "protocol": "grouped-cv"}
    a, b, c = (fusionpipe.classify(workspace=str(i), seed=seed, **options).auc[0] for i, seed in enumerate((1, 1, 2)))
    assert a == b != c


def test_only_changed_images_and_settings_are_extracted(smears, measured):
    def extract_dwt(**options):
        measured.clear()
        with h5py.File(fusionpipe.features(dataset=smears, features="dwt", view="frame", **options).store[0]) as file:
            return len(measured), dict(zip(file["paths"].asstr(), file["features"][:].tolist(), strict=True))

    assert [extract_dwt()[0], extract_dwt()[0], extract_dwt(enhance="clahe")[0]] == [60, 0, 60]
    before, (changed, moved) = extract_dwt()[1], sorted(smears.glob("train/monocyte/*"))[:2]
    cv2.imwrite(str(changed), cv2.imread(str(changed)) // 2)
    moved.rename(smears / "train/lymphocyte/moved.jpg")
    count, after = extract_dwt()
    assert count == 1
    assert after["train/lymphocyte/moved.jpg"] == before[f"train/monocyte/{moved.name}"]
    assert after[f"train/monocyte/{changed.name}"] != before[f"train/monocyte/{changed.name}"]
    assert fusionpipe.audit().set_index("path").label["train/lymphocyte/moved.jpg"] == "lymphocyte"


def test_worker_processes_give_the_same_rows_groups_and_notices(smears, monkeypatch, measured, capsys):
    options = {"dataset": smears, "features": "morphology"}
    first = sorted(smears.glob("train/monocyte/*"))[0]
    cv2.imwrite(str(smears / "test/monocyte/copy.png"), cv2.imread(str(first))[::-1])
    (smears / "train/monocyte/cut.jpg").write_bytes(first.read_bytes()[:2000])
    threads, audit, model = fusionpipe.features(**options).store[0], fusionpipe.audit(), fusionpipe.fit(clf="lda")
    assert (len(audit), audit.group.nunique()) == (61, 60)
    labels = fusionpipe.predict(model=model, images=smears)
    monkeypatch.setattr("fusionpipe.parallel.batches.MANY", 1)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    measured.clear()
    processes = fusionpipe.features(**options, workspace="other").store[0]
    assert not measured
    np.testing.assert_array_equal(h5py.File(threads)["features"], h5py.File(processes)["features"])
    assert fusionpipe.audit(workspace="other").equals(audit)
    capsys.readouterr()
    assert fusionpipe.predict(model=model, images=smears).equals(labels)
    assert "cut.jpg is unreadable" in capsys.readouterr().err


def test_changed_weights_are_never_stale(smears, checkpoint):
    options = {"dataset": smears, "features": "test_resnet@logits", "view": "frame"}
    first, second = (
        fusionpipe.features(weights=f"test_resnet={checkpoint(seed=seed)}", **options).store[0] for seed in (0, 1)
    )
    assert not np.allclose(h5py.File(first)["features"], h5py.File(second)["features"])


def test_missing_weights_are_an_error_only_when_named(smears, cli, monkeypatch):
    assert "make train dataset=cifar100" in cli("features --dataset smears --features 4b-additionnet,dwt", 2)
    assert len(list(Path("features/smears").glob("dwt-*.h5"))) == 1
    monkeypatch.setattr("fusionpipe.networks.weights._from_hub", lambda name: open("offline"))  # noqa: PTH123, SIM115
    assert "weights=resnet50=FILE" in cli("features --dataset smears")
    assert "morphology" in cli("classify")


def test_copies_stay_in_one_fold_by_default(smears, cli):
    shutil.rmtree(smears / "test")
    rng = np.random.default_rng(0)
    for number, path in enumerate(sorted(smears.rglob("*.jpg"))):  # labels that only memorising can predict
        image, folder = cv2.imread(str(path)), Path("copies", "ab"[number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        for copy in range(4):
            turn = cv2.getRotationMatrix2D((160, 120), rng.uniform(-4, 4), 1.1)
            cv2.imwrite(
                str(folder / f"{copy}{number}.jpg"),
                cv2.warpAffine(image, turn, (320, 240), borderMode=cv2.BORDER_REFLECT),
            )
    assert "rewards recognising" in cli("classify --dataset copies --features fch --view frame --clf fine-knn")
    results = pd.read_csv("results/copies/results.csv").set_index("protocol")
    assert results.n_groups["grouped-cv"] == 48
    assert results.accuracy["random-cv"] > 0.9 > 0.7 > results.accuracy["grouped-cv"]


def test_scoring_on_a_second_set(smears):
    write_smears(other := Path("other"), train=4, test=0, seed=1)
    (other / "train/monocyte").rename(other / "train/MONOCYTES")
    (other / "train/neutrophil").rename(other / "train/NGS")
    shutil.copy(next(smears.glob("train/eosinophil/*")), other / "train/eosinophil/leak.jpg")
    rows = fusionpipe.classify(
        dataset=smears, features="morphology", clf="logistic", test=other, rename="ngs=neutrophil"
    )
    assert rows.set_index("protocol").n_images.to_dict() == {"grouped-cv": 48, "test": 16, "test-all": 17}
    assert rows.accuracy.min() > 0.8


def test_given_groups_and_folder_splits_are_never_dropped(smears, cli):
    rows = [f"{path.name},{path.stem[-1]},{i % 2},train,x" for i, path in enumerate(sorted(smears.glob("train/*/*")))]
    Path("sheet.csv").write_text("\n".join(["file,Patient code,slide,split,ward", *rows]))
    assert "ward not used" in cli("classify --dataset smears --features dwt --clf lda --labels sheet.csv")
    results = fusionpipe.classify(dataset=smears, features="glcm", clf="lda").set_index("protocol")
    assert (results.n_groups["grouped-cv"], results.n_images["test"]) == (10, 12)
    assert "60 images in 60 groups" in cli("classify --features dwt --clf lda --labels none")


def test_the_report_is_of_the_data_last_used_and_the_command_line_beats_a_recipe(smears, cli):
    Path("a.toml").write_text('seed = 3\n[[experiment]]\nfeatures = "dwt"\nclf = "lda"\n')
    given = "--dataset smears --features dwt --clf logistic --seed 0"
    for line in f"classify {given}", f"classify {given} --classes monocyte,lymphocyte":
        cli(line)
    assert "0 to run" in cli(f"compare {given} --recipe a.toml")
    assert "into 4 classes" in Path("results/smears/report.html").read_text(encoding="utf-8")


def test_a_table_cannot_give_the_labels_away(smears, cli):
    rows = [f"{path.name},{i},{len(path.parent.name)}" for i, path in enumerate(smears.rglob("*.jpg"))]
    Path("t.csv").write_text("\n".join(["file,a,code", *rows]))
    assert "'code' has one value a class" in cli("classify --dataset smears --features t.csv", 2)
    shutil.copytree(smears, "twin")
    assert "same paths" in cli("classify --dataset smears --features t.csv --test twin --protocol test", 2)


def test_an_exported_table_joins_as_a_block(smears):
    fusionpipe.export(dataset=smears, features="glcm,dwt", out="mine.csv")
    own, stored = (
        fusionpipe.classify(dataset=smears, features=names, clf="logistic") for names in ("mine.csv", "glcm,dwt")
    )
    assert own.n_features.tolist() == [36, 36]
    assert own.accuracy.tolist() == stored.accuracy.tolist()


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("clasify", "'classify'"),
        ("classify --selecter aco", "'selector'"),
        ("classify --clf cubic", "'cubic-svm'"),
        ("classify --seed x", "whole number"),
        ("classify", "Give dataset="),
        ("features --dataset bcdd", "'bccd'"),
        ("features --dataset smears --features glmc", "'glcm'"),
        ("features --dataset smears --features resnet50@logit", "'logits'"),
        ("features --dataset smears --features resnet50 --weights resnet50=none.pth", "does not exist"),
        ("classify --dataset smears --features lbp:0", "above 0"),
        ("classify --dataset smears/train/monocyte --features lbp", "labels=SHEET"),
        (f"compare --dataset smears --features glcm,lbp,dwt,fch --sizes {','.join(map(str, range(1, 300)))}", "limit"),
    ],
)
def test_a_wrong_name_gets_the_nearest_right_one(smears, cli, line, hint):
    assert hint in cli(line, 2)


def test_help_imports_nothing_heavy():
    code = "import sys, fusionpipe.cli; print({'numpy', 'torch', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_make_forwards_its_command_line_as_typed():
    words = [
        "make",
        "-s",
        "-o",
        ".venv/.installed",
        "classify",
        "BIN=echo ",
        "name=x",
        "dataset=it's $(shell false) `a`;b",
    ]
    done = subprocess.run(words, cwd=ROOT, env={"PATH": "/usr/bin:/bin", "seed": "3"}, capture_output=True, text=True)
    assert done.stdout == "/fusionpipe classify --dataset=it's $(shell false) `a`;b --name=x\n"


def test_the_board_shows_the_folds_last_asked_for_and_the_users_group_names(smears):
    options = {"dataset": smears, "features": "dwt", "view": "frame", "clf": "lda", "protocol": "grouped-cv"}
    rows = [fusionpipe.classify(**options, folds=n, group_pattern=r"_(0\d\d)\.") for n in (5, 3, 5)]
    book = pd.read_excel("results/smears/results.xlsx", None, dtype={"group": str})
    assert book["Leaderboard"]["95% low"].tolist() == pytest.approx([rows[0].accuracy_low[0]])
    assert rows[0].accuracy_low[0] != rows[1].accuracy_low[0]
    assert all(path.endswith(f"_{group}.jpg") for path, group in book["Errors"][["path", "group"]].values)
    assert len(book["Errors"])


def test_a_cell_is_not_enlarged_unless_the_dataset_has_features_at_the_networks_own_size(smears, checkpoint):
    def block(view=None):
        spec = BlockSpec(["mobilenetv2"], weights={"mobilenetv2": file}, view=view)
        return choose_inputs(spec, dataset, "cpu")[0].block

    file, dataset = checkpoint(), open_dataset(DatasetSpec(smears, "."))
    assert (block().size, block("frame").size) == (128, None)
    (dataset.stores / f"{replace(block(), size=None).stem}0.h5").touch()
    assert block().size is None


def test_a_few_repeated_images_do_not_add_random_folds(smears):
    first, *others = sorted(smears.glob("train/*/*"))
    for repeated, wanted in ([first], False), (others[:5], True):
        for path in repeated:
            path.with_stem(f"{path.stem}-again").write_bytes(path.read_bytes())
        assert ("random-cv" in set(fusionpipe.classify(dataset=smears, features="fch", clf="lda").protocol)) == wanted

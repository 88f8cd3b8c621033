"""Groups that were given once keep a patient off both sides, whatever the images are called later."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import fusionpipe
from fusionpipe.data.synthetic import write_smears

QUICK = {"features": "fch", "clf": "lda"}


@pytest.fixture
def sheet(smears):
    """One sheet for two folders. Patients 0 and 1 are in both, and patient 9 in the second alone."""
    rows = []
    for split, folder, patients in ("train", "first", "012345"), ("test", "second", "019"):
        paths = sorted((smears / split).rename(folder).glob("*/*"))
        rows += [(path.as_posix(), path.parent.name, patients[i % len(patients)]) for i, path in enumerate(paths)]
    pd.DataFrame(rows, columns=["path", "label", "patient"]).to_csv("all.csv", index=False)
    return "all.csv"


def test_a_new_name_asks_for_the_groups_again(sheet, cli):
    cli(f"audit --dataset first --labels {sheet}")
    assert "groups in the dataset 'first' (labels=" in cli("audit --dataset first --name two", 2)
    Path("first").rename("moved")
    assert "name=moved" in cli("audit --dataset moved", 2)
    cli("audit --dataset moved --group_pattern none")
    cli("audit --dataset moved")


def test_a_sheet_without_groups_does_not_drop_them_unasked(sheet, cli):
    pd.read_csv(sheet).drop(columns="patient").to_csv("plain.csv", index=False)
    cli(f"audit --dataset first --labels {sheet}")
    for name in "", "--name two":
        assert "have none now" in cli(f"audit --dataset first --labels plain.csv {name}", 2)
    cli("audit --dataset first --name first --labels plain.csv --group_pattern none")
    cli("audit --dataset first --name first")


def test_a_few_labels_for_adapting_leave_the_remembered_sheet_alone(sheet, cli):
    pd.read_csv(sheet).drop(columns="patient")[::2].to_csv("few.csv", index=False)
    base = fusionpipe.fit(dataset="first", labels=sheet, group_pattern=r"\d+", **QUICK)
    fusionpipe.fit(dataset="first", labels="few.csv", base=base, model="adapted.fusionpipe")
    assert sheet in cli("audit --dataset first")


def test_the_training_sheet_gives_the_test_set_its_groups(sheet):
    rows = fusionpipe.classify(dataset="first", labels=sheet, test="second", protocol="test", **QUICK)
    assert rows.set_index("protocol").n_images["test"] == 4


def test_a_row_that_could_mean_either_set_gives_the_test_set_no_group(sheet):
    table = pd.read_csv(sheet).query("path.str.startswith('first')")
    table.assign(path=table.path.str.removeprefix("first/")).to_csv(sheet, index=False)
    for path in sorted(Path("second").glob("*/*"))[::3]:
        path.rename(path.with_name(min(Path("first", path.parent.name).iterdir()).name))
    rows = fusionpipe.classify(dataset="first", labels=sheet, test="second", protocol="test", **QUICK)
    assert rows.set_index("protocol").n_images["test"] == 12


def test_a_model_is_not_scored_on_its_own_patients(sheet):
    model = fusionpipe.fit(dataset="first", labels=sheet, **QUICK)
    assert fusionpipe.classify(dataset="second", labels=sheet, model=model).n_images[0] == 4


@pytest.mark.parametrize("carry", [shutil.copytree, shutil.move])
def test_a_workspace_that_is_copied_or_moved_reads_its_own_images_and_sheet(sheet, cli, monkeypatch, carry):
    Path("here").mkdir()
    for name in "first", sheet:
        shutil.move(name, "here")
    cli(f"features --dataset here/first --labels here/{sheet} --features fch --workspace here")
    monkeypatch.chdir(carry("here", "there"))
    min(Path("first").glob("*/*")).unlink()
    for line in "audit", "audit --dataset first":
        said = cli(line)
        assert "47 images" in said and f"there/{sheet}" in said


def test_pools_and_trained_blocks_know_their_patients_in_another_folder(sheet, cli):
    write_smears(Path("third"), train=3, test=0, seed=5)
    for name in "first", "second":
        cli(f"audit --dataset {name} --labels {sheet}")
    model = fusionpipe.fit(dataset="first,third", **QUICK)
    assert fusionpipe.classify(dataset="second", model=model).n_images[0] == 4
    rows = fusionpipe.classify(dataset="first,third", test="second", protocol="test", **QUICK)
    assert rows.set_index("protocol").n_images["test"] == 4
    cli("train --dataset first --network cnn1 --epochs 1 --view frame")
    assert "was trained on 8 of" in cli("classify --dataset second --features first-cnn1 --folds 2", 2)


def test_moved_training_images_are_missed_and_then_found_again(smears, cli, monkeypatch):
    monkeypatch.setattr("fusionpipe.data.scan.SETTLED_NS", 0)
    model = fusionpipe.fit(dataset=(smears / "train").rename("first"), **QUICK)
    Path("first").rename("moved")
    assert "48 training images are gone" in cli(f"classify --dataset smears --model {model}")
    cli("audit --dataset moved")
    assert "are gone" not in cli(f"classify --dataset smears --model {model}")

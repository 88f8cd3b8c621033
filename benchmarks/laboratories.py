"""The ready model's recipe in laboratories, and on classes, that were left out of its training.

Each run's weights are kept in the workspace. Training those that are missing takes about ten minutes each on a core.
"""

from collections import defaultdict

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import report
from fusionpipe.data.dataset import open_dataset
from fusionpipe.data.decode import decode
from fusionpipe.extractors.extract import Extractor
from fusionpipe.model.model import Model
from fusionpipe.model.ready import read_ready
from fusionpipe.networks.weights import MARK, find_weights
from fusionpipe.specs import DatasetSpec
from training.ready.cells import CODES, NORMAL, OTHER, SETS

STEPS, MOST, SHOTS, DRAWS = 1000, 250, 5, 10
UNTAUGHT = "erythroblast", "monocyte"


def without(left_out, workspace):
    if not (path := workspace / f"ready-without-{left_out}.safetensors").exists():
        from training.ready.__main__ import main

        main(path, left_out, STEPS, workspace, "auto")
    blocks, about, fitted = read_ready(find_weights("ready", path))
    return Model(blocks, about, **fitted)


def sample(model, name, workspace):
    """Return the features, cells found, labels and folder names of unseen images, at most MOST of a class."""
    dataset, marks = open_dataset(DatasetSpec(name, workspace)), set(model.blocks[0].weights.training["marks"])
    usable = np.array([key[:MARK] not in marks for key in dataset.hashes]) & (dataset.is_test >= dataset.is_test.any())
    rng, kinds = np.random.default_rng(0), np.char.lower(dataset.labels)
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(usable & (kinds == k)))[:MOST] for k in sorted({*kinds} - {""})]
    )
    stream = Extractor([*model.blocks, model.finder]).stream([dataset.root / dataset.paths[i] for i in rows], decode)
    X, found = map(np.vstack, zip(*(blocks for _, blocks in stream), strict=True))
    return X, found[:, 0], np.array([CODES.get(kind, kind) for kind in kinds[rows]]), kinds[rows]


def judge(model, X, found):
    """Return each image's label and doubt, and whether it is flagged."""
    (chances, doubt), cells = model.classify([X]), model.count_cells(found, [X])
    flagged = np.array(model.flags(doubt)).astype(bool) | (cells != 1)
    return np.where(cells > 0, np.array(model.labels)[chances.argmax(1)], ""), doubt, flagged


def flagged_among(model, doubt, rows, ordinary):
    """Return the percentage of `rows` that is flagged, where they are a twentieth of an otherwise ordinary set."""
    fellows = np.resize(doubt[ordinary], 19 * rows.sum())
    return 100 * np.mean(doubt[rows] > model.novelty.most_doubt([*doubt[rows], *fellows]))


def recalls(truth, called):
    return {name: 100 * np.mean(called[truth == name] == name) for name in NORMAL if name in truth}


def balanced(truth, called):
    return np.mean(list(recalls(truth, called).values()))


def few_shots(model, X, found, truth):
    """Return the balanced accuracy on the other cells, before and after learning up to SHOTS of each class."""
    rng, scores = np.random.default_rng(0), []
    classes = [np.flatnonzero(truth == name) for name in NORMAL]
    for _ in range(DRAWS):
        few = np.concatenate([rng.permutation(rows)[: min(SHOTS, -(-len(rows) * 5 // 9))] for rows in classes])
        rest, taught = np.setdiff1d(np.concatenate(classes), few), model.adapt([X[few]], truth[few], few)
        scores.append([balanced(truth[rest], judge(each, X[rest], found[rest])[0]) for each in (model, taught)])
    return np.mean(scores, 0)


def main(workspace, sets=SETS, untaught=UNTAUGHT):
    means = defaultdict(list)
    for name in sets:
        X, found, truth, kinds = sample(model := without(name, workspace), name, workspace)
        (called, doubt, _), normal = judge(model, X, found), np.isin(truth, NORMAL)
        flagged = judge(model, X[normal], found[normal])[2]
        before, after = few_shots(model, X, found, truth)
        figures = {"balanced": balanced(truth, called)}
        figures["narrowed"] = balanced(truth, judge(model.narrowed(NORMAL), X, found)[0])
        figures |= {"flagged": 100 * flagged.mean(), "unlabelled": 100 * np.mean(called[normal] == "")}
        figures |= {"taught": after, "errors_removed": 100 * (after - before) / (100 - before)}
        report(f"{name}, {normal.sum()} cells", **figures, **recalls(truth, called))
        for key, value in figures.items():
            means[key].append(value)
        for title, rows in ("other kinds", truth == OTHER), ("blasts", np.isin(kinds, ["myo", "mob"])):
            if rows.any():
                area = roc_auc_score(rows[rows | normal], doubt[rows | normal])
                report(f"{name}, {rows.sum()} {title}", auroc=area, flagged=flagged_among(model, doubt, rows, normal))
        if (rows := kinds == "platelet").any():
            report(f"{name}, {rows.sum()} platelets", unlabelled=100 * np.mean(called[rows] == ""))
    report("mean", **{key: np.mean(values) for key, values in means.items()})
    for name in ("pbc", "raabin") if untaught else ():
        X, found, truth, kinds = sample(model := without(",".join(untaught), workspace), name, workspace)
        doubt = judge(model, X, found)[1]
        known = np.isin(truth, model.classes) & ~np.isin(truth, untaught)
        for kind in {*untaught} & {*truth}:
            rows = truth == kind
            sides = {"auroc": known, "against_normal": known & np.isin(truth, NORMAL)}
            figures = {key: roc_auc_score(rows[rows | side], doubt[rows | side]) for key, side in sides.items()}
            report(
                f"{name}, untaught {kind}",
                **figures,
                flagged=flagged_among(model, doubt, rows, sides["against_normal"]),
            )

"""Fit one experiment on a whole dataset, as a model."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fusionpipe.console import notice, say, some
from fusionpipe.data.dataset import Dataset
from fusionpipe.data.groups import find_groups
from fusionpipe.data.layout import class_key
from fusionpipe.data.sources import Sources
from fusionpipe.errors import InputError
from fusionpipe.experiments.extraction import ensure_stores
from fusionpipe.experiments.features import FeatureSet
from fusionpipe.experiments.images import ImageSet
from fusionpipe.experiments.inputs import Input
from fusionpipe.experiments.seen import note_fitted
from fusionpipe.experiments.viewing import shows_cells
from fusionpipe.learn.choices import resolve
from fusionpipe.learn.classifiers.frozen import check_savable
from fusionpipe.model.assembly import Assembler, Experiment
from fusionpipe.model.calibration import FOLDS
from fusionpipe.model.model import Model
from fusionpipe.specs import Hardware
from fusionpipe.store.features import read_features


def fit_model(
    images: ImageSet, inputs: Sequence[Input], experiment: Experiment, seed: int, hardware: Hardware
) -> Model:
    """Fit on every labelled image outside the test split."""
    if tables := [each.label for each in inputs if not each.block]:
        raise InputError(f"A model cannot compute {tables[0]} for new images. Fit without it.")
    if functions := [each.label for each in inputs if each.block and each.block.function]:
        raise InputError(
            f"{functions[0]} is a function, and a model file holds no code, so that it is safe to open. "
            "Fit without it, or add it to fusionpipe as an extractor (docs/architecture.md)."
        )
    if not (classifier := resolve("classifier", experiment.classifier)).own:
        check_savable(classifier.estimator)
    dataset, features = images.datasets[0], FeatureSet(images, inputs, hardware)
    features.report_missed()
    labels, groups, rows = images.labels, images.groups, np.flatnonzero((images.labels != "") & ~images.is_test)
    if len(set(groups[rows])) < FOLDS:
        notice("There are too few groups to hold any out, so probabilities and flags hold only for these same groups.")
        groups = find_groups(replace(dataset, given_groups=[[]] * len(labels)))
    classes, matrices = np.unique(labels[rows]), {label: features.matrix(label) for label in features.blocks}
    assembler = Assembler(matrices, np.searchsorted(classes, labels), groups, seed, hardware.memory, features.learnt)
    about = {"dataset": dataset.title, "images": len(rows)} | experiment.about
    known: dict[str, Any] = {"blocks": list(features.blocks.values()), "about": about, "classes": classes.tolist()}
    lacking = images.lacks_cell(features.views)[rows]
    known["without_cell"] = _often(lacking, labels[rows]) if shows_cells(dataset) else classes.tolist()
    known |= {"scales": images.sources[0].scales, "prints": note_fitted(images.sources[0], rows.tolist())}
    return Model.fit(experiment, assembler, rows, **known)


def adapt_model(base: Model, dataset: Dataset, seed: int, hardware: Hardware) -> Model:
    """Correct a model with the labelled images outside the test split. It keeps the classes that they lack."""
    if not len(rows := np.flatnonzero((dataset.labels != "") & ~dataset.is_test)):
        raise InputError(f"{dataset.source} has no labelled images. Give it a folder per class, or labels=SHEET.")
    images = ImageSet.of(dataset := dataset.only(rows))
    labels, sources = images.labels, Sources(dataset, base.scales)
    _name_new_classes(base.classes, np.unique(labels).tolist())
    *stores, finder = ensure_stores(sources, [*base.blocks, base.finder], hardware)
    features = list(map(read_features, stores))
    lacking = base.count_cells(read_features(finder)[:, 0], features) == 0
    without_cell = _often(lacking, labels)
    if not (usable := ~lacking | np.isin(labels, without_cell)).all():
        names = [images.paths[row] for row in np.flatnonzero(~usable)]
        notice(f"No white cell was found in {len(names):,} images, so they teach nothing: {some(names, 3)}.")
    model = base.adapt([block[usable] for block in features], labels[usable], images.groups[usable], seed)
    spelling = dict(zip(base.classes, model.classes, strict=False))
    without_cell += [spelling[name] for name in base.without_cell or ()]
    about = base.about | {
        "dataset": f"{base.about['dataset']}, adapted to {dataset.title}",
        "images": int(usable.sum()),
    }
    prints, scales = [*base.prints, *note_fitted(sources, range(len(rows)))], [*sources.scales, *base.scales]
    return replace(model, about=about, without_cell=without_cell, prints=prints, scales=scales)


def _name_new_classes(known: Sequence[str], given: Sequence[str]) -> None:
    """Say which classes are added. One that may be short for a known class is refused: it would split that class."""
    old, new = ({class_key(name): name for name in names} for names in (known, given))
    added = {key: name for key, name in new.items() if key not in old}
    untaught = {key: name for key, name in old.items() if key not in new}
    short = [
        f"{added[a]}={untaught[b]}" for a in added for b in untaught if re.fullmatch(r"\D{3,}", a) and b.startswith(a)
    ]
    if short:
        raise InputError(
            f"Some classes may be short for the model's own. If so, give rename={shlex.quote(','.join(short))}. "
            "If they are new classes, give them fuller names."
        )
    if added:
        others = f" If one is another name for {some([*untaught.values()], 20)}, match it with rename=OLD=NEW."
        say(f"New classes: {some([*added.values()], 20)}.{others if untaught else ''}")


def _often(lacking: np.ndarray, labels: np.ndarray) -> list[str]:
    """Return the labels that an image without a cell may get: those whose training images often show none."""
    return [str(name) for name in np.unique(labels) if lacking[labels == name].mean() > 0.25]

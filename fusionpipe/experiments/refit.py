"""Go back from a finished run to its blocks and its experiment, so that it can be fitted again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fusionpipe.console import notice, some
from fusionpipe.data.dataset import Dataset
from fusionpipe.errors import InputError
from fusionpipe.experiments.evaluate import revision_of
from fusionpipe.experiments.images import ImageSet
from fusionpipe.experiments.inputs import Input, blocks_of, choose_inputs
from fusionpipe.experiments.results import IN_FOLDS, Result, source_of
from fusionpipe.extractors.blocks import Request
from fusionpipe.files import file_digest, read_cache, write_json
from fusionpipe.model.assembly import Experiment
from fusionpipe.specs import BlockSpec

WEIGHTS = ".weights.json"  # where the weights of each hash were last seen


def note_weights(dataset: Dataset, inputs: Sequence[Input]) -> None:
    """Record where these blocks' weights lie. A run itself holds only their hash."""
    found = {block.weights.digest: str(block.weights.path) for block in blocks_of(inputs) if block.weights}
    if not found.items() <= (known := read_cache(dataset.results / WEIGHTS)).items():
        write_json(dataset.results / WEIGHTS, known | found)


def experiment_of(run: Result, known: Sequence[Experiment] = ()) -> Experiment:
    """Return the experiment that a run scored, if today's methods are the ones that it used.

    `known` are those that the user has just given, which may hold classes that no file is allowed to name.
    """
    row, settings = run.row, run.details.settings
    if "schedule" in settings:
        raise InputError(
            f"{row.experiment} is a trained network, which needs a classifier on its features to be a model: "
            f"`fit features={(run.details.weights or [row.features])[0]}`."
        )
    if not settings.get("blocks"):
        raise InputError(f"{row.experiment} is the score of a model that is already fitted ({row.classifier}).")
    if row.features.endswith(IN_FOLDS):
        raise InputError(f"{row.features} has another network in each fold. For a model, train with protocol=holdout.")
    name = [row.features, row.selector, row.classifier, row.extras, settings.get("code")]
    alike = (one for one in known if [*one.about.values(), ",".join(one.extras), one.settings.get("code")] == name)
    try:
        experiment = next(alike, None) or Experiment.from_settings(settings)
    except InputError as error:
        raise InputError(f"{error} For a model, also give the row's features=, in place of experiment=.") from None
    if settings.get("revision") != revision_of(experiment):
        raise _outdated(run, "its selector or classifier")
    return experiment


def inputs_of(run: Result, dataset: Dataset, files: Mapping[str, Path], device: str) -> list[Input]:
    """Return a run's blocks as they were. `files` are weights that the user names, which may have moved."""
    inputs, stores = [], iter(run.details.stores)
    for block in run.details.settings["blocks"]:
        label, source = block["block"], source_of(block)
        if "table" in source or "function" in source:
            raise InputError(f"A model cannot compute {label} for new images. Choose a row without it.")
        settings: Any = {key: source[key] for key in ("view", "enhance", "precision", "turns") if key in source}
        name, known = Request.parse(label).name, read_cache(dataset.results / WEIGHTS).get(source.get("weights", ""))
        places = [Path(str(path)) for path in (files.get(name), known) if path and "weights" in source]
        places = [path for path in places if path.is_file()]
        file = next((path for path in places if file_digest(path) == source["weights"]), places[0] if places else None)
        (found,) = choose_inputs(BlockSpec([label], weights={name: file} if file else {}, **settings), dataset, device)
        assert found.block
        if found.block.weights and found.block.weights.digest != source.get("weights"):
            raise InputError(
                f"{run.row.experiment} was scored with other weights of {name} than {found.block.weights.path}. "
                f"Give those that it used, with weights={name}=FILE."
            )
        found = replace(found, keep=block.get("keep"), block=replace(found.block, size=source.get("size")))
        if not (found.block and next(stores, "").startswith(found.block.stem)):
            raise _outdated(run, label)
        inputs.append(found)
    return inputs


def check_data(run: Result, images: ImageSet) -> None:
    """Refuse a run of other classes. One that only left out a class as too small is of the same data."""
    if images.key == run.row.data:
        return
    dataset = images.datasets[0]
    classes = np.unique(dataset.labels[(dataset.labels != "") & ~dataset.is_test]).tolist()
    if classes != run.details.classes:
        raise InputError(
            f"{run.row.experiment} was scored on the classes {some(run.details.classes, 20)}, and {dataset.name} now "
            f"has {some(classes, 20)}. Give the classes= and rename= that it was scored with, or score it again."
        )
    notice(f"{run.row.experiment} was scored on other images, labels or groups than {dataset.name} has now.")


def _outdated(run: Result, what: str) -> InputError:
    return InputError(
        f"{run.row.experiment} was scored with an earlier version of {what}, so the model would not be the method that "
        "was scored. Score it again with `classify`, and fit that row."
    )

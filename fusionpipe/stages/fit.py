"""The `fit` stage."""

from dataclasses import replace
from pathlib import Path

from fusionpipe.console import say
from fusionpipe.data.dataset import Dataset
from fusionpipe.errors import InputError
from fusionpipe.experiments.fitting import adapt_model, fit_model
from fusionpipe.experiments.images import ImageSet
from fusionpipe.experiments.refit import check_data, experiment_of, inputs_of
from fusionpipe.experiments.results import current, load_results
from fusionpipe.experiments.sweep import Methods, expand, usual_inputs
from fusionpipe.files import keep_foreign
from fusionpipe.model.model import Model
from fusionpipe.networks.weights import READY
from fusionpipe.options.experiments import Fit
from fusionpipe.options.methods import OF_A_MODEL
from fusionpipe.recall import open_remembered, remembered_weights
from fusionpipe.report.board import find_run, leaderboard


def run(options: Fit) -> Path:
    """Fit on every labelled image outside the test split, and save one model file. Return its path."""
    methods = Methods.named(*options.methods)
    if methods.size > 1:
        raise InputError("fit takes one selector, one total and one classifier. `compare` helps to choose them.")
    if str(options.model).lower() == READY:
        raise InputError(f"model= names the file to write. To adapt the ready model, give base={READY}.")
    if options.experiment:
        options.refuse(
            [*(name for name in OF_A_MODEL if name != "weights"), "base"], "with experiment=, which has its own"
        )
        dataset, model = _fit_row(options)
    elif options.base:
        options.refuse(OF_A_MODEL, "with base=, which brings its own")
        base, dataset = Model.load(options.base), open_remembered(options, blocks=False, few=True)[1]
        model = adapt_model(base, dataset, options.seed, options.hardware)
    else:
        options, dataset, extracted = open_remembered(options)
        dataset.require_labels()
        inputs = usual_inputs(options.blocks, dataset, options.device, extracted, methods)
        model = fit_model(ImageSet.of(dataset), inputs, expand(inputs, methods)[0], options.seed, options.hardware)
    path = Path(options.model or dataset.workspace / "models" / f"{dataset.name}.fusionpipe").expanduser()
    with keep_foreign(path):
        model.save(path)
    done = f"Adapted {options.base}" if options.base else "Fitted {classifier} on {features}".format(**model.about)
    say(f"{done} with {model.about['images']:,} images of {dataset.title}")
    say(f"Model: {path}")
    return path


def _fit_row(options: Fit) -> tuple[Dataset, Model]:
    dataset = open_remembered(options, blocks=False)[1]
    board = leaderboard(load_results(dataset.results), current(dataset.results))
    entry, run = find_run(board, str(options.experiment), dataset.name)
    experiment, seed = experiment_of(run), options.seed if "seed" in options.given else run.row.seed
    check_data(run, images := ImageSet.of(dataset))
    inputs = inputs_of(run, dataset, remembered_weights(options) | dict(options.blocks.weights), options.device)
    rivals = sum(bool(each.rank) for each in board if each.main.row.data == run.row.data)
    place = f" (rank {entry.rank} of {rivals})" if entry.rank else ""
    say(f"Experiment {run.row.experiment}, with seed {seed}: {entry.name}{place}")
    model = fit_model(images, inputs, experiment, seed, options.hardware)
    return dataset, replace(model, about=model.about | {"experiment": run.row.experiment})

"""Choose a training run's starting weights, view and schedules, and run each."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
import torch

from fusionpipe.cells.boxed import SIDE
from fusionpipe.cells.views import View
from fusionpipe.console import say, table
from fusionpipe.data.dataset import Dataset
from fusionpipe.errors import InputError, unknown
from fusionpipe.experiments.evaluation import Evaluation, start_evaluation
from fusionpipe.experiments.images import ImageSet
from fusionpipe.experiments.protocols import named_protocols
from fusionpipe.experiments.results import Result
from fusionpipe.experiments.sweep import check_count
from fusionpipe.experiments.trainer import Trainer
from fusionpipe.experiments.tuned_fusion import Fusing
from fusionpipe.experiments.viewing import needs_frame
from fusionpipe.networks.adapter import add_adapters
from fusionpipe.networks.catalogue import ADDITION_NET, FROM_SCRATCH
from fusionpipe.networks.devices import pick_device
from fusionpipe.networks.names import full_name
from fusionpipe.networks.schedule import Schedule, named_schedule
from fusionpipe.networks.weights import MissingWeights, Weights, find_weights
from fusionpipe.specs import BlockSpec, SplitSpec, TrainingSpec


def train_networks(
    dataset: Dataset,
    other: Dataset | None,
    spec: TrainingSpec,
    seen: BlockSpec,
    splitting: SplitSpec,
    device: str,
    draw: Callable[..., None],
    note: str = "",
    fusing: Fusing | None = None,
) -> list[Result]:
    dataset.require_labels()
    spec = replace(spec, network=full_name(spec.network))
    others = [each.block.name for each in fusing.inputs if each.block] if fusing else []
    for stray in seen.weights.keys() - {spec.network, *others}:
        raise unknown("network in weights=", stray, [spec.network, *others])
    start = _start(dataset, spec.network, seen)
    name = start.network if start else spec.network
    schedules = _schedules(name, dataset, spec, splitting.seed)
    whole = not seen.view and (spec.schedule == "paper" or needs_frame(None, dataset))
    view = View.newest("frame" if whole else seen.view or ("box" if spec.adapter else "cell"), seen.enhance)
    size = spec.size or (SIDE if view.method.counts and name not in FROM_SCRATCH else None)
    trainer = Trainer(dataset, name, start, size, torch.device(pick_device(device)), draw, note)
    probe = trainer.build(2)  # a wrong size, checkpoint or network is refused before any long work
    if spec.adapter and not start:
        raise InputError(f"adapter= tunes pretrained weights, and {name} has none. Leave it out.")
    if spec.adapter:
        add_adapters(probe.body, spec.adapter)
    images = ImageSet.of(dataset, find_copies=not dataset.photographs)
    names = named_protocols(splitting) or ["test" if dataset.is_test.any() else "holdout"]
    evaluations, external = [start_evaluation(images, protocol, splitting) for protocol in names], None
    if other:
        if names not in (["test"], ["holdout"]):
            raise InputError("test=OTHER scores one network. Use it with protocol=test or protocol=holdout.")
        joined = images.with_test_set(other, evaluations[0].splits.classes(images.labels))
        external = start_evaluation(joined, "test", splitting, images.key)
    for each in filter(None, [*evaluations, external]):
        each.refuse_seen(spec.network, each.images.seen_by(start), start)
        if fusing:
            fusing.check(each)
    images.report_missed([view])
    if trainer.device.type == "cuda" and trainer.device.index is not None:
        torch.cuda.set_device(trainer.device)
    runs: list[list[Result]] = []

    def run(evaluation: Evaluation, schedule: Schedule, view: View) -> float:
        runs.append(trainer.run(evaluation, external, schedule, view))
        details = runs[-1][0].details
        if fusing:
            networks = [find_weights(name, path) for path in trainer.files(details.weights)]
            runs[-1] += fusing.score(evaluation, networks, details.settings, note)
        return details.validation_accuracy

    for evaluation, schedule in product(evaluations, schedules):
        accuracy = run(evaluation, schedule, view)
        if spec.clahe_below and view.enhance == "none" and accuracy < spec.clahe_below:
            say(f"Validation accuracy is {accuracy:.1%}, under {spec.clahe_below:.0%}: training again with CLAHE")
            run(evaluation, schedule, view._replace(enhance="clahe"))
    if len(runs) > 1:
        firsts = sorted(((r.details, r.row) for r, *_ in runs), key=lambda pair: -pair[0].validation_accuracy)
        rows = [[d.weights[0], r.protocol, r.extras, r.enhance, f"{d.validation_accuracy:.1%}"] for d, r in firsts]
        header = ["weights", "protocol", "settings", "enhance", "validation"]
        table(header, rows, "Choose by validation accuracy, not by the test split")
    return [result for results in runs for result in results]


def _start(dataset: Dataset, name: str, seen: BlockSpec) -> Weights | None:
    """Return the weights to fine-tune, or None for a network that its paper trains from scratch."""
    if name in FROM_SCRATCH and name not in seen.weights and (name != ADDITION_NET or dataset.photographs):
        return None
    try:
        return find_weights(name, seen.weights.get(name), dataset.workspace / "models")
    except MissingWeights:
        if name != ADDITION_NET or name in seen.weights:
            raise
        say(f"{ADDITION_NET} is not pretrained here, so it starts from scratch")
        return None


def _schedules(network: str, dataset: Dataset, spec: TrainingSpec, seed: int) -> list[Schedule]:
    usual = named_schedule(network, spec.schedule, spec.adapter or 0)
    usual = replace(usual, epochs=spec.epochs or usual.epochs, per_class=spec.per_class or usual.per_class)
    if dataset.photographs and usual.augment == "cells":
        usual = replace(usual, augment="photos")
    batches, rates = spec.batches or [usual.batch], spec.rates or [usual.lr]
    check_count(len(batches) * len(rates))
    grid = [replace(usual, batch=batch, lr=lr) for batch, lr in product(batches, rates)]
    return [grid[i] for i in np.sort(np.random.default_rng(seed).permutation(len(grid))[: spec.trials])]

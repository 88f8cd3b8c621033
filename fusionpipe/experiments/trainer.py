"""Train one network under one protocol, and save its weights and results."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from safetensors import SafetensorError, safe_open

from fusionpipe.cells.views import View
from fusionpipe.console import notice, progress, say
from fusionpipe.data.dataset import Dataset
from fusionpipe.data.known import PHOTOGRAPHS
from fusionpipe.data.sources import Source, Sources
from fusionpipe.errors import InputError
from fusionpipe.experiments.evaluate import Outcome
from fusionpipe.experiments.evaluation import Evaluation
from fusionpipe.experiments.results import Result
from fusionpipe.experiments.seen import note_fitted
from fusionpipe.extractors.extract import prepare
from fusionpipe.files import digest, locked
from fusionpipe.learn.folds import assign_parts
from fusionpipe.networks.adapter import add_adapters, merged, tuned_tensors
from fusionpipe.networks.build import Network, load
from fusionpipe.networks.gradcam import grad_cam
from fusionpipe.networks.schedule import Schedule
from fusionpipe.networks.training import check_memory, predict, save_tensors, train
from fusionpipe.networks.weights import CONFIG_FORMAT, WHOLE_FORMAT, Weights, find_weights
from fusionpipe.parallel import in_batches

VALIDATION = 0.15


@dataclass(frozen=True)
class Trainer:
    dataset: Dataset
    network: str
    start: Weights | None
    size: int | None
    device: torch.device
    draw: Callable[..., None]  # takes the weights' name, their history, and images with their heat maps and captions
    note: str = ""
    decoded: dict[tuple[str, View], torch.Tensor] = field(default_factory=dict)

    def run(self, own: Evaluation, external: Evaluation | None, schedule: Schedule, view: View) -> list[Result]:
        """Train a network for each fold, and score it there and on `external`."""
        settings: dict[str, Any] = {"network": self.network, "start": self.start and self.start.digest}
        settings |= {"size": self.size, "schedule": asdict(schedule), "seed": own.seed, "note": self.note}
        settings |= {"view": view.name, "view_revision": view.method.stores, "enhance": view.enhance}
        settings |= self.start.built if self.start else {}
        if not schedule.adapter:
            del settings["schedule"]["adapter"]  # so that earlier runs keep their names
        pairs, labels = own.splits.pairs, own.images.labels
        names = [f"{self.dataset.name}-{self.network}-{digest([settings, own.folds, i], 8)}" for i in range(len(pairs))]
        paths = self.files(names)
        scorings = [(own, settings), *([(external, settings | {"trained": names})] if external else [])]
        if all(map(_whole, paths)) and all(done := [each.finished(key) for each, key in scorings]):
            say(f"{names[0]} is already trained and scored")
            return [result for results in done for result in results]
        classes, images = own.splits.classes(labels), self._images(own.images.sources[0], view)
        outcome, accuracies = Outcome(np.full((len(labels), len(classes)), np.nan, np.float32)), []
        for path, (rows, held) in zip(paths, pairs, strict=True):
            with locked(path.parent / ".training" / path.stem):
                if not _whole(path):
                    self._train(path, own, rows, images, schedule, view)
            weights = find_weights(self.network, path)
            network, history = load(weights).to(self.device), weights.training["history"]
            outcome.scores[held] = predict(network, images, held, schedule.batch)
            outcome.seconds += sum(history["seconds"])
            outcome.curves = {f"train/{name}": curve for name, curve in history.items()}
            accuracies.append(history["validation accuracy"][int(np.argmin(history["validation loss"]))])
        layers = [m for m in network.modules() if isinstance(m, torch.nn.Linear | torch.nn.Conv2d)]
        outcome.n_features = layers[-1].weight.shape[1]
        shown = held[np.linspace(0, len(held) - 1, min(12, len(held))).astype(int)]
        captions = [f"{labels[row]}\ncalled {classes[outcome.scores[row].argmax()]}" for row in shown]
        self.draw(names[-1], history, images[shown].cpu().numpy(), grad_cam(network, images[shown]), captions)
        name = (self.start and self.start.source) or self.network
        about = {"features": name, "classifier": "network", "view": view.name, "enhance": view.enhance}
        about |= {"extras": f"epochs={schedule.epochs},batch={schedule.batch},lr={schedule.lr:g}", "note": self.note}
        if schedule.adapter:
            about["extras"] += f",adapter={schedule.adapter}"
        more: Any = {"weights": names, "validation_accuracy": float(np.mean(accuracies)), "device": self.device.type}
        results = own.save(settings, about, outcome, **more)
        if external:
            other = self._images(external.images.sources[1], view)
            shared = np.searchsorted(classes, external.splits.classes(external.images.labels))
            theirs = predict(network, other, np.arange(len(other)), schedule.batch)[:, shared]
            outcome.scores = np.vstack([outcome.scores[:, shared], theirs])
            results += external.save(scorings[1][1], about, outcome, settings, **more)
        if len(paths) == 1:
            say(f"Weights: {paths[0]}. As a block: features={names[0]}")
        return results

    def files(self, names: list[str]) -> list[Path]:
        """Return where the weights of one run's folds are kept."""
        folder = self.dataset.workspace / ("models/folds" if len(names) > 1 else "models")
        return [folder / f"{name.replace('/', '_')}.safetensors" for name in names]

    def build(self, classes: int) -> Network:
        return load(self.start, self.size, classes) if self.start else Network(self.network, classes, self.size)

    def _train(
        self, path: Path, own: Evaluation, rows: np.ndarray, images: torch.Tensor, schedule: Schedule, view: View
    ) -> None:
        classes, dataset = own.splits.classes(own.images.labels), self.dataset
        codes, share = np.searchsorted(classes, own.images.labels), own.splits.validation or VALIDATION
        groups = None if own.splits.groups is None else own.splits.groups[rows]
        held = assign_parts(codes[rows], groups, [1 - share, share], own.seed) == 1
        if not held.any():
            raise InputError("There are too few groups to set any aside for validation. Add images of other cells.")
        torch.manual_seed(own.seed)
        network, checkpoint = self.build(len(classes)), path.parent / ".training" / path.stem / "checkpoint"
        start = {name: tensor.clone() for name, tensor in network.body.state_dict().items() if schedule.adapter}
        if schedule.adapter:
            add_adapters(network.body, schedule.adapter)
        if self.device.type == "cpu":
            check_memory(network, min(schedule.batch, len(rows)), psutil.virtual_memory().available)
        say(f"Training {self.network} on {(~held).sum():,} images on {self.device}, with {held.sum():,} for validation")
        history = train(network, images, codes, (rows[~held], rows[held]), schedule, self.device, own.seed, checkpoint)
        record = {"format": WHOLE_FORMAT, "network": self.network, "size": network.size, "classes": classes.tolist()}
        record |= {"view": view.name, "enhance": view.enhance, "view_revision": view.revision, "history": history}
        record |= {"dataset": dataset.title, "cells": not dataset.photographs}
        if self.start and self.start.config:
            record |= {"format": CONFIG_FORMAT, **self.start.built}
        before = self.start.training if self.start and self.start.training.get("cells") else {}
        for role, part in (("fitted", rows[~held]), ("validation", rows[held])):
            files = {dataset.hashes[row]: f"{dataset.root}/{dataset.paths[row]}" for row in part}
            record[role] = before.get(role, {}) | files
        if record["cells"]:
            prints = note_fitted(own.images.sources[0], rows.tolist())
            record["prints"] = before.get("prints", {}) | dict(zip(np.array(dataset.hashes)[rows], prints, strict=True))
        record["marks"] = before.get("marks", [])
        save_tensors(path, merged(start, tuned_tensors(network.body)) if start else network.body.state_dict(), record)
        checkpoint.unlink(missing_ok=True)

    def _images(self, sources: Sources, view: View) -> torch.Tensor:
        """Decode every image once, and keep them where they fit: on the GPU, in memory, or in a temporary file."""
        dataset, count = sources.dataset, len(sources.dataset.paths)
        if (dataset.name, view) in self.decoded:
            return self.decoded[dataset.name, view]
        side = PHOTOGRAPHS.get(dataset.name) or self.build(2).size  # small photographs are enlarged on the device
        if np.prod(shape := (count, side, side, 3)) < psutil.virtual_memory().available / 3:
            array = np.empty(shape, np.uint8)
        else:
            array = np.memmap(tempfile.TemporaryFile(dir=dataset.cache), np.uint8, "w+", shape=shape)  # noqa: SIM115
        read, done = partial(prepare, read=Source.read, views={(view, side)}), 0
        with progress("Decoding", count) as advance:
            for stack in in_batches([sources[row] for row in range(count)], 32, read, lambda got: got[1][view, side]):
                array[done : done + len(stack)] = stack
                done += len(stack)
                advance(len(stack))
        images = torch.from_numpy(array)
        if self.device.type == "cuda" and images.nbytes < torch.cuda.mem_get_info(self.device)[0] / 4:
            images = images.to(self.device)
        self.decoded[dataset.name, view] = images
        return images


def _whole(path: Path) -> bool:
    """Tell whether these weights were saved. A damaged file is set aside, so that it is trained again."""
    try:
        with safe_open(path, "np"):
            return True
    except FileNotFoundError:
        return False
    except SafetensorError:
        notice(f"{path} is damaged. It is kept as {path.name}.damaged, and the network is trained again.")
        path.replace(f"{path}.damaged")
        return False

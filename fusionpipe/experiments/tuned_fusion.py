"""Fuse a network that was trained inside each fold with other blocks."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fusionpipe.console import progress
from fusionpipe.experiments.evaluate import Evaluator, Outcome
from fusionpipe.experiments.evaluation import Evaluation, Settings
from fusionpipe.experiments.features import FeatureSet
from fusionpipe.experiments.inputs import Input
from fusionpipe.experiments.results import IN_FOLDS, Result
from fusionpipe.experiments.scoring import Scorer
from fusionpipe.experiments.sweep import Methods, expand
from fusionpipe.extractors.blocks import make_block
from fusionpipe.files import digest
from fusionpipe.model.assembly import Experiment
from fusionpipe.networks.weights import Weights
from fusionpipe.specs import BlockSpec, Hardware


@dataclass(frozen=True)
class Fusing:
    """The blocks that join a trained network, and the methods that score them together."""

    inputs: Sequence[Input]
    methods: Methods
    spec: BlockSpec
    hardware: Hardware

    def check(self, evaluation: Evaluation) -> None:
        """Refuse, before any training, methods that do not fit the blocks and blocks that have seen the images."""
        expand(self.inputs, self.methods)
        Scorer(evaluation, FeatureSet(evaluation.images, self.inputs, self.hardware), self.hardware.memory)

    def score(self, evaluation: Evaluation, networks: Sequence[Weights], training: Settings, note: str) -> list[Result]:
        """`networks` has one for each of the evaluation's folds, and `training` says how they were made."""
        label = networks[0].network + IN_FOLDS if len(networks) > 1 else networks[0].path.stem
        blocks = [
            make_block(label, "cell", "none", own, None, self.spec.turns, self.spec.precision) for own in networks
        ]
        inputs = [[*self.inputs, Input(block.label, None, block)] for block in blocks]
        folds = [FeatureSet(evaluation.images, own, self.hardware) for own in inputs]
        scorer = _FoldScorer(evaluation, folds[0], self.hardware.memory, folds, training)
        experiments = expand(inputs[0], self.methods, note)
        if batches := scorer.unfinished(experiments):
            with progress("Scoring", sum(map(len, batches))) as advance:
                scorer.run(batches, advance)
        return [result for experiment in experiments for result in scorer.finished(experiment)]


@dataclass(frozen=True)
class _FoldScorer(Scorer):
    folds: Sequence[FeatureSet]
    training: Settings

    def __post_init__(self) -> None:
        """Each fold's network was trained without the images that the fold scores."""

    def run(self, batches: list[list[Experiment]], advance: Callable[[float], None] = lambda _: None) -> int:
        splits, labels = self.evaluation.splits, self.evaluation.images.labels
        outcomes: dict[Experiment, list[Outcome]] = {each: [] for batch in batches for each in batch}
        network = batches[0][0].parts[-1].block
        others = {label: self.features.matrix(label) for label in self.features.provenance if label != network}
        for features, pair in zip(self.folds, splits.pairs, strict=True):
            matrices = others | {network: features.matrix(network)}
            fold = replace(splits, pairs=[pair], known=tuple(splits.classes(labels)))
            evaluator = Evaluator(
                matrices, labels, fold, seed=self.evaluation.seed, memory=self.memory, learnt=features.learnt
            )
            for batch in batches:
                found = evaluator.run(batch, lambda done: advance(done / len(self.folds)))
                for experiment, outcome in zip(batch, found, strict=True):
                    outcomes[experiment].append(outcome)
        for experiment, own in outcomes.items():
            self._save(experiment, _joined(own))
        return len(outcomes)

    def _settings(self, experiment: Experiment) -> Settings:
        """Networks in folds go by how they were trained, so that their seeds and protocols share a leaderboard row."""
        settings = super()._settings(experiment)
        if len(self.folds) > 1:
            settings["blocks"][-1]["source"]["weights"] = digest(self.training | {"seed": 0})
        return settings


def _joined(folds: Sequence[Outcome]) -> Outcome:
    whole = Outcome(np.fmax.reduce([fold.scores for fold in folds]), curves=folds[0].curves)
    for fold in folds:
        whole.n_features += fold.n_features / len(folds)
        whole.seconds += fold.seconds
        whole.selection_seconds += fold.selection_seconds
        for block, counts in fold.selected.items():
            whole.selected.setdefault(block, Counter()).update(counts)
    return whole

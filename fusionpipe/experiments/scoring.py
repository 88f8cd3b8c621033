"""Choose protocols, run the experiments that have no result yet, and save each as it ends."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from fusionpipe.console import duration, notice, progress, say
from fusionpipe.data.dataset import Dataset
from fusionpipe.experiments.evaluate import Advance, Evaluator, Outcome, evaluate, revision_of
from fusionpipe.experiments.evaluation import Evaluation, Settings, start_evaluation
from fusionpipe.experiments.features import FeatureSet
from fusionpipe.experiments.images import ImageSet
from fusionpipe.experiments.inputs import Input
from fusionpipe.experiments.protocols import named_protocols
from fusionpipe.experiments.results import Result, set_versions
from fusionpipe.experiments.sweep import check_count
from fusionpipe.learn.choices import resolve
from fusionpipe.learn.classifiers.svm import expected_seconds, gram_fits
from fusionpipe.model.assembly import Experiment
from fusionpipe.parallel import run_jobs
from fusionpipe.specs import Hardware, SplitSpec

FEW_REPEATS = 0.05  # of the images; so few that share a group with another cannot show what a random split leaks


def run_experiments(
    dataset: Dataset,
    other: Dataset | None,
    inputs: Sequence[Input],
    experiments: Sequence[Experiment],
    spec: SplitSpec,
    hardware: Hardware,
) -> list[Result]:
    """Return the results of every experiment under every protocol, and on `other`. Those on disk do not run again."""
    names, experiments = named_protocols(spec), list(dict.fromkeys(experiments))
    check_count(len(experiments))
    dataset.require_labels()
    images = ImageSet.of(dataset)
    sets = dict.fromkeys(names or _usual_protocols(images), images)
    if not names and dataset.members:
        sets["leave-one-set-out"] = images
    if other:
        sets["test"] = images.with_test_set(other)
    evaluations = [start_evaluation(own, name, spec, images.key) for name, own in sets.items()]
    features = {own: FeatureSet(own, inputs, hardware) for own in dict.fromkeys(sets.values())}
    set_versions(dataset.results, next(iter(features.values())).provenance)
    max(features.values(), key=lambda own: len(own.images.paths)).report_missed()
    scorers = [Scorer(evaluation, features[evaluation.images], hardware.memory) for evaluation in evaluations]
    jobs = [(scorer, scorer.unfinished(experiments)) for scorer in scorers]
    left = sum(len(batch) for _, batches in jobs for batch in batches)
    done = f", {count:,} already finished" if (count := len(experiments) * len(scorers) - left) else ""
    say(f"{len(experiments):,} experiment(s) under {', '.join(sets)}: {left:,} to run{done}")
    if left:
        with progress("Scoring", left) as advance:
            if hardware.scheduler:
                apart = [(scorer, [batch]) for scorer, batches in jobs for batch in batches]
                run_jobs(hardware.scheduler, Scorer.run, apart, advance)
            else:
                Scorer.run_all(jobs, advance)
    return [result for experiment in experiments for scorer in scorers for result in scorer.finished(experiment)]


def _usual_protocols(images: ImageSet) -> list[str]:
    """Return grouped-cv, with random-cv where many images share groups and test where there is something to test on."""
    names, training = ["grouped-cv"], (images.labels != "") & ~images.is_test
    if len(set(images.groups[training])) < (1 - FEW_REPEATS) * training.sum():
        names.append("random-cv")
    if np.isin(images.labels[images.is_test], images.labels[training]).any():
        names.append("test")
    return names


@dataclass(frozen=True)
class Scorer:
    """Scores experiments under one protocol. It cannot be built on images that a block's network has seen."""

    evaluation: Evaluation
    features: FeatureSet
    memory: float

    def __post_init__(self) -> None:
        for label in self.features.provenance:
            block = self.features.blocks.get(label)
            self.evaluation.refuse_seen(label, self.features.seen_in(label), block.weights if block else None)

    def finished(self, experiment: Experiment) -> list[Result]:
        return self.evaluation.finished(self._settings(experiment))

    def unfinished(self, experiments: Sequence[Experiment]) -> list[list[Experiment]]:
        """Return those that have no result, in batches that share a fusion."""
        batches = defaultdict(list)
        for experiment in experiments:
            if not self.finished(experiment):
                batches[experiment.fusion].append(experiment)
        return list(batches.values())

    def run(self, batches: list[list[Experiment]], advance: Advance = lambda _: None) -> int:
        return Scorer.run_all([(self, batches)], advance)

    @staticmethod
    def run_all(jobs: Sequence[tuple["Scorer", list[list[Experiment]]]], advance: Advance) -> int:
        """Run several protocols' batches, and return how many experiments that was."""
        matrix, listed = cache(FeatureSet.matrix), []
        for scorer, batches in jobs:
            features, evaluation = scorer.features, scorer.evaluation
            matrices = {part.block: matrix(features, part.block) for batch in batches for part in batch[0].parts}
            settings = {"seed": evaluation.seed, "memory": scorer.memory, "learnt": features.learnt}
            evaluator = Evaluator(matrices, features.images.labels, evaluation.splits, **settings)
            for batch in batches:
                scorer._warn_if_slow(batch)
                listed.append((scorer, evaluator, batch))
        with closing(evaluate([job[1:] for job in listed], advance)) as found:
            for (scorer, _, batch), outcomes in zip(listed, found, strict=True):
                for experiment, outcome in zip(batch, outcomes, strict=True):
                    scorer._save(experiment, outcome)
        return sum(len(batch) for _, _, batch in listed)

    def _save(self, experiment: Experiment, outcome: Outcome) -> None:
        features, selected = self.features, {}
        blocks = [features.blocks[part.block] for part in experiment.parts if part.block in features.blocks]
        views = [block.view for block in blocks if not block.masks] or [block.view for block in blocks]
        about = experiment.about | {"note": experiment.note}
        about["view"] = ",".join(dict.fromkeys(view.name for view in views))
        about["enhance"] = ",".join(dict.fromkeys(view.enhance for view in views))
        for label, counts in outcome.selected.items():
            names = features.columns(label)
            selected[label] = {names[column]: count for column, count in counts.most_common()}
        about["extras"], stores = ",".join(experiment.extras), [features.stores[b.label][0].name for b in blocks]
        self.evaluation.save(self._settings(experiment), about, outcome, selected=selected, stores=stores)

    def _warn_if_slow(self, batch: list[Experiment]) -> None:
        pairs = self.evaluation.splits.pairs
        svms = sum(has_fit_parameter(resolve("classifier", each.classifier).estimator, "gram") for each in batch)
        if svms and not gram_fits(len(train := pairs[0][0]), self.memory):
            width = sum(
                keep if isinstance(keep, int) else sum(self.features.provenance[block]["width"] for block in blocks)
                for blocks, keep, _ in batch[0].selections
            )
            low, high = (svms * len(pairs) * s for s in expected_seconds(self.features.images.labels[train], width))
            notice(
                f"The Gram matrix of {len(train):,} images does not fit in memory={self.memory:g} GB, so the exact SVM "
                f"works in pieces: expect {duration(low)} to {duration(high)}. "
                "clf=approximate-cubic approximates it, in time proportional to the images."
            )

    def _settings(self, experiment: Experiment) -> Settings:
        settings = experiment.settings
        for block in settings["blocks"]:
            block["source"] = {k: v for k, v in self.features.provenance[block["block"]].items() if k != "images"}
        if any(part.block in self.features.learnt for part in experiment.parts):
            settings["blocks_weighed_on"] = "unseen images"
        return settings | {"seed": self.evaluation.seed, "revision": revision_of(experiment)}

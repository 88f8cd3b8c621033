"""The Methods text: what one row of the leaderboard did, from its own record, with references."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from fusionpipe.cells.views import ENHANCERS, NEWEST, View
from fusionpipe.experiments.results import IN_FOLDS, Result, source_of
from fusionpipe.extractors.catalogue import HANDCRAFTED
from fusionpipe.learn.catalogue import CLASSIFIERS, Description, describe_classifier, describe_selector, method_of
from fusionpipe.networks.weights import READY
from fusionpipe.report.board import HEADLINE, INTERVALS, Standing, percent
from fusionpipe.report.references import BOOTSTRAP, CLAHE, CORRECTION, MEASURES, paper_of, short

OUTLINED = "cropped around the white cell, whose nucleus and cytoplasm were outlined"
PROTOCOLS = {
    HEADLINE: "{folds}-fold cross-validation, stratified by class, with no group on both sides",
    "random-cv": "{folds}-fold cross-validation of single images, which lets a group fall on both sides",
    "test": "a test set, without the images that share a group with a training image",
    "test-all": "the whole test set, with the images that share a group with a training image",
    "holdout": "one split with no group on both sides",
    "random-holdout": "one random split of single images, which lets a group fall on both sides",
    "leave-one-set-out": "a set that was left out of training",
}


class Methods(NamedTuple):
    paragraphs: list[str]
    references: list[str]


def describe(entry: Standing, title: str) -> Methods:
    writer = Writer()
    paragraphs = [" ".join(writer.method(entry.main, title)), " ".join(writer.scores(entry))]
    return Methods(paragraphs, sorted(writer.cited))


class Writer:
    """Writes the sentences, and collects what they cite."""

    def __init__(self) -> None:
        self.cited: set[str] = set()

    def cite(self, *references: str | None) -> str:
        self.cited.update(given := [reference for reference in references if reference])
        return f" ({'; '.join(map(short, given))})" if given else ""

    def method(self, run: Result, title: str) -> list[str]:
        row, details = run.row, run.details
        texts = [
            f"We classified images of {title} into {_classes(run)} classes with fusionpipe "
            f"{details.versions.get('fusionpipe')}."
        ]
        if blocks := details.settings.get("blocks"):
            texts += self._views(blocks)
            texts.append(f"The features were {_listed(map(self._block, blocks), '; ')}.")
            if "blocks_weighed_on" in details.settings and not row.features.endswith(IN_FOLDS):
                texts.append("A network among these had been trained on some of the training images.")
            return [*texts, *self._learning(run), "Every step was fitted on training images only."]
        if not isinstance(schedule := details.settings.get("schedule"), dict):
            return [*texts, f"The saved {row.classifier} was applied as it was."]
        return [*texts, f"Images were {self._view(row.view, row.enhance)}.", *self._training(run, schedule)]

    def _training(self, run: Result, schedule: dict[str, Any]) -> list[str]:
        settings, name, how = run.details.settings, run.row.features, "trained from random weights"
        if settings.get("start"):
            how = f"fine-tuned from weights whose SHA-256 begins {str(settings['start'])[:8]}"
        if schedule.get("adapter"):
            how += f", through low-rank adapters of rank {schedule['adapter']} with its own weights frozen"
        size = f" at {settings['size']} pixels" if settings.get("size") else ""
        optimiser = "Adam" if schedule.get("plain") else "AdamW with smoothed labels"
        texts = [
            f"The network {name}{self.cite(paper_of(name))}{size} was {how}.",
            f"Training used {optimiser} for at most {schedule.get('epochs')} epochs, with batches of "
            f"{schedule.get('batch')} and a learning rate of at most {schedule.get('lr')}.",
        ]
        if schedule.get("augment") != "none":
            texts.append("Training images were augmented.")
        if schedule.get("balance") or schedule.get("per_class"):
            texts.append("Every class was drawn equally often.")
        return [*texts, "The epoch with the least loss on a validation split of the training images was kept."]

    def _view(self, view: str, enhance: str) -> str:
        text = View.newest(view).method.description if view in NEWEST else "prepared for each block"
        if not (enhanced := ENHANCERS.get(enhance)):
            return text
        return f"{text}, with {enhanced}{self.cite(CLAHE if 'CLAHE' in enhanced else None)}"

    def _views(self, blocks: list[dict[str, Any]]) -> list[str]:
        views = defaultdict(list)
        for name, source in ((block["block"], source_of(block)) for block in blocks):
            outlined = source.get("takes_cell") or (name in HANDCRAFTED and HANDCRAFTED[name].masks)
            if outlined and source.get("view") != "frame":
                views[OUTLINED].append(name)
            elif "view" in source:
                views[self._view(str(source["view"]), str(source.get("enhance")))].append(name)
        if [len(names) for names in views.values()] == [len(blocks)]:
            return [f"Images were {view}." for view in views]
        return [f"For {_listed(names)}, images were {view}." for view, names in views.items()]

    def _block(self, block: dict[str, Any]) -> str:
        source = source_of(block)
        name, width = str(source.get("block")), source.get("width")
        if "table" in source:
            return f"{width} columns of the table {block['block']}"
        if "weights" not in source:
            return f"{width} {MEASURES.get(name, 'measures')}{self.cite(paper_of(name))}, called {block['block']}"
        text = f"{width} outputs of the {source.get('layer')} layer of the network {name}{self.cite(paper_of(name))}"
        if source.get("size"):
            text += f" at {source['size']} pixels"
        if source.get("turns", 1) != 1:
            text += f", averaged over {source['turns']} flips and turns"
        if block["block"].endswith(IN_FOLDS):
            return f"{text}, trained anew on each fold's training images"
        if block["block"] == READY:
            text += ", tuned on blood cells for fusionpipe's ready model"
        text += f", with weights whose SHA-256 begins {str(source['weights'])[:8]}"
        return text if block["block"].partition("@")[0] == name else f"{text}, called {block['block']}"

    def _learning(self, run: Result) -> list[str]:
        settings, row = run.details.settings, run.row
        classifier, texts = str(settings.get("classifier")), []
        marked = [block if _reduced(block, run) else block | {"selector": "none"} for block in settings["blocks"]]
        if reduced := [block for block in marked if block.get("selector") != "none"]:
            texts.append(self._cited(describe_selector(row.selector, settings | {"blocks": marked})))
            if kept := [f"{b['keep']} of {b['block']}" for b in reduced if type(b.get("keep")) is int]:
                texts.append(f"That kept {_listed(kept)}.")
            usual = [b["block"] for b in reduced if b.get("selector") == "pca" and b.get("keep") is None]
            if usual and not settings.get("total"):
                texts.append(f"The components kept explain 95% of the variance of {_listed(usual)}.")
        varies = row.n_splits > 1 and any(type(settings.get("total") or b.get("keep")) is not int for b in reduced)
        late = (method := method_of(classifier, CLASSIFIERS)) and method.late
        joined = " and concatenated (serial fusion)" if len(settings["blocks"]) > 1 and not late else ""
        count = f"features, {row.n_features:,} on average," if varies else f"{row.n_features:,} features"
        texts.append(f"The {count} were standardised{joined}.")
        return [*texts, self._cited(describe_classifier(classifier, settings))]

    def _cited(self, description: Description) -> str:
        """Put the citations at the end of the first sentence."""
        first, stop, rest = f"{description.text} ".partition(". ")
        return f"{first}{self.cite(*description.references)}{stop}{rest}".strip()

    def scores(self, entry: Standing) -> list[str]:
        details, seeds = entry.main.details, entry.seeds
        texts = ["Copies of one cell, found from the pixels, formed a group."]
        if details.group_names:
            texts.append("So did the images of each patient or slide that was given.")
        elif details.by_fold:  # earlier releases recorded neither
            texts.append("No patients or slides were given, so one patient's cells may lie on both sides of a split.")
        for name in sorted(entry.runs, key=lambda name: name != entry.protocol):
            row = entry.runs[name].row
            how = PROTOCOLS.get(row.protocol, "the protocol {name}").format(folds=row.n_splits, name=row.protocol)
            where = f"{row.test_set}: " if row.test_set else ""
            fewer = f", of {own} classes" if (own := _classes(entry.runs[name])) != _classes(entry.main) else ""
            texts.append(
                f"With {how} ({where}{row.n_images:,} images in {row.n_groups:,} groups{fewer}), "
                f"accuracy in percent was {entry.score(name)}."
            )
        texts.append(f"Brackets give {INTERVALS}{self.cite(BOOTSTRAP)}.")
        if len(seeds) > 1:
            texts.append(f"Scores are means over the seeds {_listed(seeds)}, and ± gives their standard deviation.")
        else:
            texts.append(f"The seed was {seeds[0]}.")
        if found := entry.corrected:
            texts.append(
                f"This was the best of {found.among:,} experiments under grouped cross-validation. Corrected for the "
                f"choice among them, by bootstrap bias correction on groups{self.cite(CORRECTION)}, its accuracy was "
                f"{percent(found)}. The correction does not cover the choice of which experiments to run."
            )
        return texts


def _classes(run: Result) -> int:
    return sum(map(any, run.details.confusion))


def _reduced(block: dict[str, Any], run: Result) -> bool:
    """A block that is no wider than its size, or than its selector's usual size, passes whole."""
    widths = [source_of(each).get("width") for each in run.details.settings["blocks"]]
    if block.get("selector") == "none" or run.row.n_features == sum(each for each in widths if type(each) is int):
        return False
    if run.details.selected:
        return block["block"] in run.details.selected
    keep, width = block.get("keep"), source_of(block).get("width")
    return not (type(keep) is int and type(width) is int and keep >= width)


def _listed(items: Iterable[object], comma: str = ", ") -> str:
    *first, last = map(str, items)
    return f"{comma.join(first)}{'; and' if comma == '; ' else ' and'} {last}" if first else last

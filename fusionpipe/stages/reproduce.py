"""The `reproduce` stage."""

from dataclasses import fields, replace
from typing import Any

from fusionpipe.console import say, table
from fusionpipe.data.dataset import Dataset, open_dataset
from fusionpipe.errors import choose
from fusionpipe.experiments.inputs import choose_inputs
from fusionpipe.experiments.results import Result
from fusionpipe.experiments.scoring import run_experiments
from fusionpipe.experiments.sweep import Methods, expand
from fusionpipe.extractors.blocks import Request
from fusionpipe.extractors.catalogue import HANDCRAFTED
from fusionpipe.files import write_csv
from fusionpipe.networks.catalogue import FROM_SCRATCH, NETWORKS
from fusionpipe.networks.weights import MissingWeights, find_weights
from fusionpipe.options.base import pairs, split
from fusionpipe.options.experiments import Classify, Reproduce, Train
from fusionpipe.options.images import Data
from fusionpipe.recall import open_remembered, open_test_set
from fusionpipe.recipes import PAPERS, load_recipe
from fusionpipe.report.publish import write_report

FOR_NETWORKS = "size", "batch", "lr", "clahe_below"
CHANGES = "epochs", "per_class", *FOR_NETWORKS  # that the user may make to a paper's training
Table = dict[str, Any]
Measured = list[tuple[Table, list[Result]]]


def run(options: Reproduce) -> list[dict[str, Any]]:
    """Run a paper's experiments. Return a row for each, with published and measured accuracy in percent."""
    paper = choose("paper", options.paper or "", PAPERS)
    recipe = load_recipe(paper)
    trains, own_set = "network" in recipe["experiment"][0], recipe["data"]["dataset"]
    if not trains:
        options.refuse(["only", *FOR_NETWORKS], f"with {paper}, which trains no network")
    stand_ins = {
        choose("network", name, [*NETWORKS, *([own_set] if "stand_in" in recipe else [])]): other.lower()
        for name, other in pairs("stand_in", options.stand_in, "MISSING=OTHER").items()
    }
    dataset, note = _open(recipe, options, stand_ins.get(own_set))
    experiments = _chosen(recipe["experiment"], options)
    files = pairs("weights", options.weights, "NAME=FILE")
    ready, missing = [], dict[str, str]()
    for experiment in experiments:
        experiment, needs = _substitute(recipe["options"] | experiment, stand_ins, note)
        for name in needs - missing.keys() - files.keys():
            try:
                find_weights(name, None, dataset.workspace / "models")
            except MissingWeights as error:
                missing[name] = f"{error} Or name another network: stand_in={name}=OTHER."
        experiment["weights"] = [f"{name}={file}" for name, file in files.items() if name in needs]
        if not needs & missing.keys():
            ready.append(experiment)
    measured = (_train if trains else _classify)(dataset, ready, options) if ready else []
    published_on = own_set if own_set in stand_ins else dataset.name
    rows = [_row(each, runs, recipe["protocol"], published_on) for each, runs in measured]
    if rows:
        header = list(dict.fromkeys(key for row in rows for key in row))
        header.append(header.pop(header.index("note")))
        lines = [[row.get(key, "") for key in header] for row in rows]
        table(
            header, lines, f"{paper} on {dataset.title}: accuracy in %. The paper's protocol is {recipe['protocol']}."
        )
        say("\n- ".join(["Reconstructed, where the paper does not say:", *recipe["reconstructions"]]))
        write_csv(dataset.results / f"{paper}.csv", header, lines)
        write_report(dataset)
    if missing:
        left = len(experiments) - len(ready)
        raise MissingWeights(
            "\n".join([f"{left} of the paper's {len(experiments)} set-ups did not run.", *missing.values()])
        )
    return rows


def _open(recipe: Table, options: Reproduce, stand_in: str | None) -> tuple[Dataset, str]:
    """Return the dataset, with a note if it stands in for the paper's."""
    given = {item.name: getattr(options, item.name) for item in fields(Data) if getattr(options, item.name)}
    if stand_in:  # its labels are for this paper alone, so the workspace does not remember them
        usual = dict(recipe["stand_in"][choose("stand-in", stand_in, recipe["stand_in"])])
        note = usual.pop("note")
        return open_dataset(Data(**usual | given).data), note
    usual = recipe["data"] if options.dataset in (None, recipe["data"]["dataset"]) else {}
    return open_remembered(Data(**usual | given))[1], ""


def _chosen(experiments: list[Table], options: Reproduce) -> list[Table]:
    """Keep the networks that `only` names. Where the paper has runs at the `batch` that is given, keep just those."""
    if options.only:
        names = [choose("network", name, {each["network"]: 0 for each in experiments}) for name in split(options.only)]
        experiments = [each for each in experiments if each["network"] in names]
    return [each for each in experiments if options.batch and each.get("batch") == options.batch] or experiments


def _substitute(experiment: Table, stand_ins: dict[str, str], note: str) -> tuple[Table, set[str]]:
    """Put stand-ins in place and note them. Also return the networks whose weights the experiment needs."""
    key = "network" if "network" in experiment else "features"
    requests = list(map(Request.parse, split(experiment[key])))
    names = [stand_ins.get(request.name, request.name) for request in requests]
    written = [str(replace(request, name=name)) for name, request in zip(names, requests, strict=True)]
    notes = [f"{stand_ins[r.name]} stands in for {r.name}." for r in requests if r.name in stand_ins]
    needs = set(names) - HANDCRAFTED.keys() - set(FROM_SCRATCH if key == "network" else ())
    return experiment | {key: ",".join(written), "note": " ".join([note, *notes]).strip()}, needs


def _options(kind: Any, experiment: Table, options: Reproduce, **more: Any) -> Any:
    shared = {"device": options.device, "seed": options.seed, "rename": options.rename}
    return kind(
        **{key: value for key, value in experiment.items() if key not in ("name", "published", "note")} | shared | more
    )


def _classify(dataset: Dataset, ready: list[Table], options: Reproduce) -> Measured:
    inputs, listed = [], []
    for experiment in ready:
        settings = _options(Classify, experiment, options, test=options.test)
        inputs += (own := choose_inputs(settings.blocks, dataset, options.device))
        listed += [(experiment, each) for each in expand(own, Methods.named(*settings.methods), experiment["note"])]
    if dataset.is_test.any():
        settings.protocol = split([*settings.protocol, "test"])
    other, experiments = open_test_set(settings, dataset), [each for _, each in listed]
    runs = run_experiments(dataset, other, inputs, experiments, settings.splitting, settings.hardware)
    return [
        (experiment, [r for r in runs if (r.row.features, r.row.classifier) == (each.features, each.classifier)])
        for experiment, each in listed
    ]


def _train(dataset: Dataset, ready: list[Table], options: Reproduce) -> Measured:
    from fusionpipe.stages.train import train_on

    measured: Measured = []
    for experiment in ready:
        changed = {key: value for key in CHANGES if (value := getattr(options, key)) not in (None, experiment.get(key))}
        listed = ", ".join(f"{key}={value:g}" for key, value in changed.items())
        note = " ".join([experiment["note"], f"Changed: {listed}." if listed else ""]).strip()
        honest = "test" if dataset.is_test.any() else "holdout"
        theirs = [name for name in split(experiment["protocol"]) if name != "test"] or (
            [] if honest == "test" else ["random-holdout"]
        )
        runs = train_on(
            dataset, _options(Train, experiment, options, protocol=honest, test=options.test, **changed), note
        )
        for protocol in theirs:
            runs += train_on(dataset, _options(Train, experiment, options, protocol=protocol, **changed), note)
        for enhance in dict.fromkeys(run.row.enhance for run in runs):
            named = experiment | {"note": note, "name": experiment["name"] + (" + CLAHE" if enhance == "clahe" else "")}
            measured.append((named, [run for run in runs if run.row.enhance == enhance]))
    return measured


def _row(experiment: Table, runs: list[Result], protocol: str, dataset: str) -> Table:
    first = runs[0].row
    scores = {run.row.scored_by: round(100 * run.row.accuracy, 2) for run in runs}
    key = first.enhance if first.classifier == "network" else first.classifier
    published = experiment.get("published", {}).get(dataset, {}).get(key, "")
    whole = scores.pop("test-all", scores.get("test", ""))
    theirs = next(
        (scores.pop(name) for name in ("random-cv", "random-holdout") if name in scores),
        whole if protocol == "test" else "",
    )
    named = {"experiment": experiment["name"], "classifier": first.classifier, "published": published}
    honest = {f"honest: {name}": value for name, value in scores.items()}
    return named | {"paper's protocol": theirs} | honest | {"note": experiment["note"]}

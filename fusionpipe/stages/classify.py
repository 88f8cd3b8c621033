"""The `classify` stage."""

from typing import Any

from fusionpipe.options import Classify
from fusionpipe.report.publish import publish
from fusionpipe.report.terminal import show
from fusionpipe.stages.choices import resume
from fusionpipe.stages.experiments import expand, methods, run_experiments, usual_blocks


def run(options: Classify) -> list[dict[str, Any]]:
    """Select, fuse, classify and score. Return a row for each protocol, as in results.csv."""
    methods(options)
    options, dataset, extracted = resume(options)
    entries = usual_blocks(options, dataset, extracted).blocks
    runs = run_experiments(dataset, entries, expand(entries, options), options)
    show(runs, dataset.title)
    publish(dataset.results)
    return [run.row for run in runs]

"""The `report` stage."""

from pathlib import Path

from fusionpipe.console import notice
from fusionpipe.experiments.images import ImageSet
from fusionpipe.experiments.results import current
from fusionpipe.options.images import Data
from fusionpipe.recall import open_remembered
from fusionpipe.report.publish import write_report


def run(options: Data) -> Path:
    """Write the spreadsheets, tables, figures and report.html from the finished runs. Return the page's path."""
    dataset = open_remembered(options)[1]
    if not dataset.photographs and current(dataset.results) not in (None, ImageSet.of(dataset).key):
        notice(
            f"The last scores are of other images, labels or groups than {dataset.name} has now, and the report "
            "describes those. For scores of today's, run `compare` or `classify` again."
        )
    return write_report(dataset, again=True)

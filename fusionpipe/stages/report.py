"""The `report` stage."""

from pathlib import Path

from fusionpipe.console import say
from fusionpipe.data.dataset import Dataset
from fusionpipe.errors import InputError
from fusionpipe.options import Data
from fusionpipe.report.publish import publish
from fusionpipe.stages.choices import resume


def run(options: Data) -> Path:
    """Write the spreadsheets, the figures and report.html from the finished runs. Return the page's path."""
    return write_report(resume(options)[1])


def write_report(dataset: Dataset) -> Path:
    from fusionpipe.report.page import write_page

    if not (board := publish(dataset.results)):
        raise InputError(f"{dataset.name} has no results yet. Run `classify`, `compare` or `train` first.")
    path = write_page(dataset, board)
    say(f"Report: {path}")
    return path

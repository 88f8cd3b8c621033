"""report.html, and its tables as LaTeX: the leaderboard, answers to a reviewer, figures, errors and Methods."""

import re
from pathlib import Path

import numpy as np

from fusionpipe.cells.picture import Picture
from fusionpipe.data.dataset import Dataset
from fusionpipe.experiments.study import Studies
from fusionpipe.extractors.blocks import FINDER
from fusionpipe.extractors.morphology import outlines
from fusionpipe.files import is_ours, keep_foreign, write_text
from fusionpipe.report import latex, tables
from fusionpipe.report.board import HEADLINE, LEAK, Standing, cautions, latest, protocols_of, tabulate
from fusionpipe.report.figures import draw_all
from fusionpipe.report.html import data_uri, render, thumbnail
from fusionpipe.report.methods import describe

MOST_ROWS, MOST_ERRORS = 200, 24
MOST_PRINTED = 20  # rows of a table of answers, which the workbook has in full
HEADINGS = {
    "Blocks": "What each block adds",
    "Classes": "By class",
    "Folds": "By fold",
    "Groups": "By group",
    "Features": "The most useful named features",
    "Stability": "How stable the selection is",
}


def write_page(dataset: Dataset, board: list[Standing], studies: Studies) -> Path:
    board = latest(board)
    best, methods = board[0], describe(board[0], dataset.title)
    header = ["rank", "name", "view", "enhance", "seed", *protocols_of(board)]
    header += ["against the best", "features kept", "seconds", "experiment"]
    written = (run.row.note for entry in board for run in entry.runs.values())
    notes = " ".join(dict.fromkeys(sentence for note in written for sentence in re.split(r"(?<=\.) ", note))).strip()
    if len(board) > 1 and not best.rank:
        notes = (
            f"Only {HEADLINE} ranks rows, so none is best: the answers and Methods are of the first. {notes}".strip()
        )
    answers = [tables.block_gains(board), tables.by_class(best), tables.folds_of(best)]
    answers += [tables.by_group(best, best.protocol), *tables.studied(board, studies), tables.stabilities(board)]
    shown = [
        table.as_text(None if table.name in ("Classes", "Folds") else MOST_PRINTED)
        for table in (tables.ranking(board), *answers)
        if table.rows
    ]
    texts = {table.name.lower(): latex.table(table) for table in shown} | {"methods": latex.methods(methods)}
    _write_latex(dataset.results / "tables", texts)
    return render(
        dataset.results / "report.html",
        title=f"Results on {dataset.title}",
        notes=list(filter(None, [*cautions(board), LEAK if "random-cv" in header else "", notes])),
        header=header,
        rows=tabulate(board[:MOST_ROWS], header),
        total=len(board),
        best=best.name,
        answers=[(HEADINGS[table.name], table) for table in shown if table.name in HEADINGS],
        figures=[(text, data_uri(png, "png")) for text, png in draw_all(dataset, board, studies[best.main.path])],
        errors=_errors(dataset, best),
        methods=methods,
    )


def _write_latex(folder: Path, texts: dict[str, str]) -> None:
    """Write each file, and remove an earlier winner's. One that the user has edited is kept."""
    for name in ("leaderboard", "learning", "calibration", "methods", *map(str.lower, HEADINGS)):
        path = folder / f"{name}.tex"
        if name in texts:
            with keep_foreign(path, folder):
                write_text(path, texts[name])
        elif is_ours(path, folder):
            path.unlink()


def _errors(dataset: Dataset, entry: Standing) -> list[tuple[list[str], str]]:
    """Return the most confident errors, one a group, with the cell's outlines where the cell view was used."""
    run = entry.main
    images, classes = run.predictions(), run.details.classes
    margins = images.scores.max(1) - images.scores[np.arange(len(images.truth)), images.truth]
    wrong = np.argsort(-margins)[: 0 if run.row.test_set else (~run.right()).sum()]
    gallery = []
    for i in wrong[np.sort(np.unique(images.groups[wrong], return_index=True)[1])][:MOST_ERRORS]:
        path = dataset.root / images.paths[i]
        pictures = [thumbnail(path)]
        if run.row.view not in ("", "frame"):
            pictures.append(thumbnail(path, lambda image: outlines(Picture(image).cell(FINDER.view))))
        called = classes[images.scores[i].argmax()]
        gallery.append((pictures, f"{classes[images.truth[i]]}, called {called}: {images.paths[i]}"))
    return gallery

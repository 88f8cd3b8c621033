"""review.html: every cell and its field in one file. The page is streamed, so its pictures are never all in memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fusionpipe.counting.corrections import HEADER
from fusionpipe.counting.differential import ENOUGH, NOT_WHITE
from fusionpipe.counting.records import NOT_A_CELL, WITHDRAWN, Cell, Field
from fusionpipe.counting.spool import Spool
from fusionpipe.files import atomic, keep_foreign
from fusionpipe.report.html import data_uri


def write_review(path: Path, fields: Sequence[Field], classes: Sequence[str], trained_on: str, spool: Spool) -> None:
    shown, twins = [field for field in fields if field.picture is not None], defaultdict(list)
    for cell in (cell for field in shown for cell in field.cells if cell.same_as):
        twins[cell.same_as].append(cell)

    def describe(cell: Cell) -> dict[str, Any]:
        own = {name: getattr(cell, name) for name in ("number", "box", "correction", "predicted", "warning", "unfit")}
        own |= {"chance": round(max(filter(None, cell.chances)), 3), "doubt": round(cell.doubt, 3)}
        others = [{"path": twin.photo.path, "picture": data_uri(spool[twin.picture], "jpeg")} for twin in twins[cell]]
        return own | {"picture": data_uri(spool[cell.picture], "jpeg"), "twins": others}

    def records() -> Iterator[tuple[dict[str, Any], str]]:
        for field in shown:
            record: dict[str, Any] = {"path": field.photo.path, "sample": field.photo.sample, "size": field.size}
            record["boxes"] = [cell.box for cell in field.cells]
            cells = [describe(cell) for cell in field.cells if not cell.same_as]
            if cells and field.picture is not None:
                yield (
                    record | {"fingerprint": field.fingerprint, "cells": cells},
                    data_uri(spool[field.picture], "jpeg"),
                )

    settings = {"classes": classes, "samples": list(dict.fromkeys(field.photo.sample for field in fields))}
    rules = {"notWhite": NOT_WHITE.pattern, "notACell": NOT_A_CELL, "enough": ENOUGH, "header": HEADER}
    rules["withdrawn"] = WITHDRAWN
    environment = Environment(loader=PackageLoader("fusionpipe.report"), autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("review.html").stream(run=settings | rules, fields=records(), trained_on=trained_on)
    with keep_foreign(path, path.parent), atomic(path) as temporary:
        page.dump(str(temporary), "utf-8")

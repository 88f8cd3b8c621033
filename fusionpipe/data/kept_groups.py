"""Keep images from losing their groups under another name, with another sheet, or as a second set."""

from contextlib import suppress
from pathlib import Path

from fusionpipe.data.dataset import OWNER, Dataset, holds_most
from fusionpipe.data.given_groups import Group
from fusionpipe.data.sheets import read_sheet
from fusionpipe.errors import InputError
from fusionpipe.files import read_cache, write_json
from fusionpipe.specs import DatasetSpec

GROUPED = ".grouped.json"  # beside a dataset's results: whether its last run had groups


def lost_groups(dataset: Dataset) -> str | None:
    """If this dataset has no groups, name one in which its images had. That may be itself, in its last run."""
    if any(dataset.given_groups) or read_cache(dataset.results / GROUPED) == {"grouped": False}:
        return None
    folders = sorted(path.parent for path in dataset.results.parent.glob(f"*/{GROUPED}"))
    for folder in folders:
        owner = read_cache(folder / OWNER)
        if read_cache(folder / GROUPED).get("grouped") and owner and holds_most(owner, dataset.hashes):
            return folder.name
    return None


def note_groups(dataset: Dataset) -> None:
    if read_cache(path := dataset.results / GROUPED) != (record := {"grouped": any(dataset.given_groups)}):
        write_json(path, record)


def shared_sheet_groups(spec: DatasetSpec, dataset: Dataset, other: Dataset) -> list[list[Group]]:
    """Return the groups that the training set's sheet gives the other set's images, unless a row could mean either."""
    own, theirs = ([(each.root / path).as_posix() for path in each.paths] for each in (dataset, other))
    groups: dict[str, list[Group]] = {}
    if spec.labels and any(dataset.given_groups) and (sheet := Path(spec.labels).expanduser()).is_file():
        with suppress(InputError):
            groups = read_sheet(sheet, [*dict.fromkeys(own + theirs)], spec, needs_labels=False).groups
    kinds = {group.kind for named in groups.values() for group in named}
    listed = (path for path, named in zip(own, dataset.given_groups, strict=True) if kinds & {g.kind for g in named})
    taken = any(path not in groups for path in listed)  # a training image's row went to its namesake
    return [[] if taken else groups.get(path, []) for path in theirs]

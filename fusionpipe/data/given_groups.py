"""The patients or slides that the user gives, in a sheet, a pattern or folders, and the names that they go by."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from fusionpipe.console import notice, say, some
from fusionpipe.data.layout import as_seen, class_key, source_folders
from fusionpipe.errors import InputError

ENOUGH = 5  # folders that a class needs to be in every fold of cross-validation
MOST_NAMES = 5  # in the name of a joined group
Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Group:
    kind: str  # such as patient or slide, so that patient 1 is not slide 1
    key: str  # the same for every spelling
    name: str = field(compare=False)  # as the user wrote it
    member: str = ""  # the set of a pool that it belongs to


def search_paths(option: str, pattern: str, paths: Sequence[str]) -> list[str]:
    """Return what a pattern, or its brackets, find in each file's name or else its path; '' where it finds nothing."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"{option}={pattern} is not a regular expression: {error}.") from None
    matches = [expression.search(path.rpartition("/")[2]) or expression.search(path) for path in paths]
    return ["-".join(filter(None, match.groups())) or match[0] if match else "" for match in matches]


def pattern_groups(paths: Sequence[str], pattern: str | None) -> list[list[Group]]:
    """Return for each path a list of the group that the pattern finds in it, if any."""
    names = search_paths("group_pattern", pattern, paths) if pattern else [""] * len(paths)
    return _as_groups("pattern", names)


def folder_groups(paths: Sequence[str], labels: Sequence[str], always: bool = False) -> list[list[Group]]:
    """Group by the outermost level of folders that could be patients, if it has enough of them to cross-validate."""
    folders = [path.rpartition("/")[0] for path in paths]
    sizes = Counter(zip(folders, labels, strict=True))
    levels = source_folders(sizes.keys())
    usable = [names for names in levels if _enough(names, sizes)] or (levels if always else [])
    if not usable:
        if always:
            raise InputError("group_folders=yes finds no folders besides classes and splits. Use group_pattern=.")
        if levels:
            notice(
                f"The folders {some(sorted(set(levels[-1].values()) - {''}), 3)} are too few to group by: a class "
                f"needs {ENOUGH}. If they are patients or slides, give group_folders=yes and a lower folds=."
            )
        return [[] for _ in paths]
    names = sorted(set(usable[0].values()) - {""})
    say(f"Grouping by {len(names):,} folders ({some(names, 3)}) as patients or slides; group_folders=no turns this off")
    return _as_groups("folder", [usable[0][folder] for folder in folders])


def _enough(names: dict[str, str], sizes: Counter[tuple[str, str]]) -> bool:
    """Tell whether two classes or more, with most of the labelled images, have enough folders each."""
    folders, images = defaultdict(set), Counter[str]()
    for (folder, label), count in sizes.items():
        if label:
            folders[class_key(label)].add(names[folder])
            images[class_key(label)] += count
    scored = [images[label] for label, own in folders.items() if len(own - {""}) >= ENOUGH]
    return len(scored) >= 2 and 2 * sum(scored) > images.total()


def _as_groups(kind: str, names: Iterable[str]) -> list[list[Group]]:
    return [[Group(kind, as_seen(name).casefold(), name)] if name else [] for name in names]


def group_names(groups: np.ndarray, given: Sequence[list[Group]]) -> list[str]:
    """Return each group's name, by its number: the user's, P1+P2 where two are joined, or else the number."""
    if not any(given):
        return [str(number) for number in range(groups.max() + 1)]
    rows, found = members(groups.tolist()), dict[str, None]()
    for number in range(groups.max() + 1):
        names = names_among(given, rows[number])
        if len(names) > MOST_NAMES:
            names[MOST_NAMES:] = [f"{len(names) - MOST_NAMES} more"]
        name = "+".join(names) or f"unnamed-{number}"
        found[f"{name} ({number})" if name in found else name] = None
    return list(found)


def names_among(given: Sequence[list[Group]], rows: list[int]) -> list[str]:
    return sorted(group.name for group in {given[row][0] for row in rows if given[row]})


def members(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """Return the rows that have each key."""
    found = defaultdict(list)
    for row, key in enumerate(keys):
        found[key].append(row)
    return found

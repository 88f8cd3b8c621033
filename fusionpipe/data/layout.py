"""Read classes and splits from folder names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from fusionpipe.console import some
from fusionpipe.errors import InputError

SPLIT = re.compile(
    r"(?:(?P<train>train(?:ing)?|val(?:id(?:ation)?)?|dev)|test(?:ing|s)?)"
    r"(?:[-_ ]?(?:set|data|dataset|images?|imgs|split))?(?:[-_ ]?(?:[a-c]|\d+|simple))?",
    re.IGNORECASE,
)
RANGE = re.compile(r"\d+-\d+")
CELL_NAME = re.compile(r"neutro|eosino|baso|lympho|monocyt|blast|myelo|platelet", re.IGNORECASE)
UNSEEN = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u200e\u200f\u2060\ufeff]")


def class_key(name: str) -> str:
    """Return what is left of a class's name without case, spacing, a final period, a plural, or the e of -phile."""
    words = re.split(r"[\s_]+", re.sub(r"(?<=\w)\.$", "", _as_seen(name).casefold()))
    return " ".join(re.sub(r"(?<=phil)es?$|(?<=\w{3}[^s])s$", "", word) for word in words)


def _as_seen(name: str) -> str:
    """Drop what a reader cannot see: outer spaces, and the control and zero-width characters of pasted text."""
    return unicodedata.normalize("NFC", UNSEEN.sub("", name)).strip()


def one_spelling(labels: Iterable[str]) -> dict[str, str]:
    """Map each spelling of a class to its commonest one."""
    counts = Counter(labels)
    chosen: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        chosen.setdefault(class_key(label), _as_seen(label))
    return {label: chosen[class_key(label)] for label in counts}


def split_kind(name: str) -> str | None:
    """Return 'train' or 'test' for a split's name. Validation images count as training images."""
    match = SPLIT.fullmatch(name.strip())
    return match and ("train" if match["train"] else "test")


def find_splits(folders: Iterable[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return each folder's split, and the reason for each folder that is left out."""
    named = {folder: [part for part in folder.split("/") if split_kind(part)] for folder in folders}
    kinds = {folder: split_kind(names[-1]) for folder, names in named.items() if names}
    tests = sorted({re.sub(r"[-_ ]", "", named[f][-1].lower()) for f, kind in kinds.items() if kind == "test"})
    splits, left_out = {}, {}
    for folder, names in named.items():
        if not names and "train" in kinds.values():
            left_out[folder] = "outside the split folders"
        elif kinds.get(folder) == "test" and re.sub(r"[-_ ]", "", names[-1].lower()) != tests[0]:
            left_out[folder] = f"in a further test split, {names[-1]}; score it with test=FOLDER"
        else:
            splits[folder] = kinds.get(folder) or "train"
    return splits, left_out


def find_classes(folders: Iterable[str], level: int | None = None) -> dict[str, str]:
    """Return each folder's class, or '' if it has none.

    The class is the first level at which names differ, split and range folders aside. Where the next level repeats
    its names (lab1/neutrophil, lab2/neutrophil), either could be the class: cell names decide, or else `level`.
    """
    parts = {folder: [part for part in folder.split("/") if part and not split_kind(part)] for folder in folders}
    depth = max(map(len, parts.values()), default=0)
    names = [{class_key(path[i]) for path in parts.values() if len(path) > i} for i in range(depth)]
    varied = [i for i in range(depth) if len(names[i]) > 1]
    varied = varied[:1] + [i for i in varied[1:] if not all(map(RANGE.fullmatch, names[i]))]
    if level is not None:
        if level > len(varied):
            raise InputError(f"class_level={level}, but folder names differ at only {len(varied)} level(s).")
        chosen = varied[level - 1]
    else:
        chosen = _class_level(varied, names, list(parts.values())) if varied else depth - 1
    return {folder: path[chosen] if len(path) > chosen >= 0 else "" for folder, path in parts.items()}


def _class_level(varied: list[int], names: list[set[str]], paths: list[list[str]]) -> int:
    cells = [i for i in varied if 2 * sum(bool(CELL_NAME.search(name)) for name in names[i]) >= len(names[i])]
    if cells:
        return cells[0]
    for i in varied[1:]:
        if len({tuple(map(class_key, path[: i + 1])) for path in paths if len(path) > i}) > len(names[i]):
            raise InputError(
                f"The classes could be {some(sorted(names[varied[0]]), 3)} (class_level=1) or "
                f"{some(sorted(names[i]), 3)} (class_level={varied.index(i) + 1}). Give class_level= to say which."
            )
    return varied[0]

"""Say which sample each image belongs to: by a pattern, by a sheet, or else by its folder."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import takewhile
from pathlib import Path, PurePath

from fusionpipe.console import notice, say, some
from fusionpipe.data.given_groups import Group, pattern_groups
from fusionpipe.data.layout import class_key
from fusionpipe.data.listing import Image
from fusionpipe.data.sheets import read_sheet
from fusionpipe.data.tables import SUFFIXES
from fusionpipe.errors import InputError
from fusionpipe.specs import DatasetSpec, SampleSpec

OWN_SHEETS = ("samples", "labels", "metadata")
NO_SAMPLE = "(no sample)"


def find_samples(
    images: Sequence[Image], spec: SampleSpec, classes: Collection[str] = (), strict: bool = True
) -> list[str]:
    """Return each image's sample. Folders that are named after `classes` are no samples.

    Unless `strict`, a sheet of samples that nobody named is passed over if it cannot be used.
    """
    paths = [path for path, _ in images]
    groups = pattern_groups(paths, spec.pattern)
    if spec.pattern and (missed := [path for path, own in zip(paths, groups, strict=True) if not own]):
        raise InputError(f"group_pattern={spec.pattern} finds no sample in {some(missed, 3)}. It must match them all.")
    if spec.sheet:
        listed = _from_sheet(Path(spec.sheet).expanduser(), paths, spec)
        groups = [[*first, *second] for first, second in zip(listed, groups, strict=True)]
    elif spec.columns or not spec.pattern:
        groups = _from_top_sheet(images, spec, strict) or groups
    if not any(groups):
        folders, inner = _from_folders(paths, spec.source, classes), _from_inner_sheets(images, spec)
        return [inner.get(row, name) for row, name in enumerate(folders)]
    return _named(paths, groups)


def _named(paths: Sequence[str], groups: Sequence[Sequence[Group]]) -> list[str]:
    if missed := [path for path, own in zip(paths, groups, strict=True) if not own]:
        notice(f"The sheet gives {len(missed):,} images no sample, so they are under {NO_SAMPLE}: {some(missed, 3)}.")
    names: dict[tuple[Group, ...], str] = {(): NO_SAMPLE}
    keys = [tuple(dict.fromkeys(own)) for own in groups]
    return [names.setdefault(key, "/".join(group.name for group in key)) for key in keys]


def _from_sheet(sheet: Path, paths: list[str], spec: SampleSpec) -> list[list[Group]]:
    columns = DatasetSpec(image_column=spec.image_column, group_column=spec.columns)
    groups = read_sheet(sheet, paths, columns, needs_labels=False).groups
    if not any(groups.values()):
        raise InputError(f"{sheet} has no column of samples, patients or slides. group_column= names one.")
    return [groups.get(path, []) for path in paths]


def _from_top_sheet(images: Sequence[Image], spec: SampleSpec, strict: bool) -> list[list[Group]] | None:
    root = Path(images[0][1].as_posix().removesuffix(images[0][0]))
    whole = spec.source and (spec.source.is_dir() or spec.source.suffix.lower() == ".zip")
    groups = _from_own_sheet(root, [path for path, _ in images], spec, strict) if whole else None
    if not groups and (spec.columns or spec.image_column):
        raise InputError("group_column= and image_column= need a sheet. Give labels=SHEET.")
    return groups


def _from_inner_sheets(images: Sequence[Image], spec: SampleSpec) -> dict[int, str]:
    """Read the sheets of the folders below the one that holds all the images. Each may number its patients anew."""
    files, below = [file.absolute().parts for _, file in images], defaultdict(list)
    top = len(_shared([parts[:-1] for parts in files]))
    for row, parts in enumerate(files):
        for depth in range(top + 1, len(parts)):
            below[parts[:depth]].append(row)
    found: dict[int, str] = {}
    for folder, rows in sorted(below.items()):  # so an inner one wins
        paths = ["/".join(files[row][len(folder) :]) for row in rows]
        if groups := _from_own_sheet(Path(*folder), paths, spec, strict=False):
            names = ("/".join([*folder[top:], name]) for name in _named(paths, groups))
            found |= zip(rows, names, strict=True)
    return found


def _from_own_sheet(root: Path, paths: list[str], spec: SampleSpec, strict: bool) -> list[list[Group]] | None:
    """Read a sheet such as samples.csv at the top of a folder."""
    files = sorted(root.iterdir()) if root.is_dir() else []
    for sheet in (f for name in OWN_SHEETS for f in files if f.stem.lower() == name and f.suffix.lower() in SUFFIXES):
        try:
            groups = _from_sheet(sheet, paths, spec)
        except InputError as error:
            meant = sheet.stem.lower() == OWN_SHEETS[0]  # the others may describe anything
            if spec.columns or (meant and strict):
                raise
            if meant:
                notice(f"{sheet.name} is not used. {error}")
        else:
            say(f"Taking samples from {sheet.name}")
            return groups
    return None


def _from_folders(paths: Sequence[str], source: Path | None, classes: Collection[str]) -> list[str]:
    """Name a sample by its folder's path, from below the folder that holds them all."""
    keys = set(map(class_key, classes))
    folders = [PurePath(path).parts[:-1] for path in paths]
    names = {class_key(folder[-1]) for folder in folders if folder}
    if 2 * len(names & keys) > len(names):
        folders = [folder[:-1] for folder in folders]
    shared = _shared(folders)
    whole = (source.name if source.is_dir() else source.stem) if source and source.exists() else "all"
    return ["/".join(folder[len(shared) :]) or (shared[-1] if shared else whole) for folder in folders]


def _shared(folders: Sequence[tuple[str, ...]]) -> list[str]:
    return [level[0] for level in takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))]

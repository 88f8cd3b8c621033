"""How each image of a set is decoded, and the key under which what is computed from it is kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusionpipe.data.dataset import Dataset
from fusionpipe.data.depth import Scale, find_scales, find_whites
from fusionpipe.data.scan import Traits, content_hash, read_traits
from fusionpipe.errors import InputError
from fusionpipe.files import digest


class Source(NamedTuple):
    """One image, with all that a worker needs to read it."""

    path: Path
    hash: str
    white: int | None

    def read(self) -> np.ndarray:
        from fusionpipe.data.decode import decode

        data = self.path.read_bytes()
        if content_hash(data) != self.hash:
            raise InputError(f"{self.path} changed during the run. Run it again; finished rows are kept.")
        return decode(data, self.white)


class Sources:
    """A dataset's images. Its deep files share their scales, or take those of a set that was `trained` on."""

    def __init__(self, dataset: Dataset, trained: Sequence[Scale] = ()) -> None:
        self.dataset, self.traits, self.whites, self.scales = (
            dataset,
            dict[str, Traits](),
            dict[str, int | None](),
            list[Scale](),
        )
        whole = dataset.whole or dataset
        for own in whole.members or [whole]:
            self.traits |= (found := read_traits(own.root, own.paths, own.hashes, own.cache))
            tops = {key: traits.top for key, traits in found.items() if traits.top is not None}
            self.scales += find_scales(tops.values())
            self.whites |= dict(zip(tops, find_whites(list(tops.values()), trained), strict=True))

    def __getitem__(self, row: int) -> Source:
        key = self.dataset.hashes[row]
        return Source(self.dataset.root / self.dataset.paths[row], key, self.whites.get(key))

    def keys(self, hides: int = 2) -> list[str]:
        """Return a key an image, which changes whenever its pixels could. For most, that is the file's hash.

        `hides` is that of the view's method.
        """
        special = {
            key: digest([key, self.whites.get(key), hidden], 32)
            for key, traits in self.traits.items()
            if (hidden := 2 if traits.margin and hides > 1 else traits.surround and hides > 0) or not traits.plain
        }
        return [special.get(key, key) for key in self.dataset.hashes]

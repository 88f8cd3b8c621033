"""A workspace's paths, and what each of its datasets remembers from one run to the next."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from fusionpipe.errors import InputError, check_format
from fusionpipe.files import locked, write_text
from fusionpipe.specs import PathLike

FORMAT = 1


@dataclass
class Memory:
    """What one dataset remembers."""

    name: str
    dataset: str
    options: dict[str, Any] = field(default_factory=dict)
    extracted: list[str] = field(default_factory=list)  # the blocks of its last `features` run

    def __post_init__(self) -> None:
        texts = [self.name, self.dataset, *self.extracted]
        if not isinstance(self.extracted, list) or not all(isinstance(text, str) for text in texts):
            raise TypeError("a name is not text")

    def update(self, options: dict[str, Any]) -> None:
        self.options = {key: value for key, value in (self.options | options).items() if value}


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, folder: PathLike) -> Self:
        return cls(Path(folder).expanduser().resolve())

    @property
    def outputs(self) -> list[Path]:
        return [self.root / folder for folder in ("features", "results", "models")]

    @property
    def settings(self) -> Path:
        """Lies outside the output folders, since those may be deleted and these cannot be made again."""
        return self.root / "fusionpipe-settings.json"

    def stores(self, name: str) -> Path:
        return self.root / "features" / name

    def cache(self, name: str) -> Path:
        return self.stores(name) / ".cache"

    def results(self, name: str) -> Path:
        return self.root / "results" / name

    def follow(self, value: Any, before: str | None) -> Any:
        """Point the paths in an option that lay inside the workspace, when it was at `before`, at their copies here."""
        if isinstance(value, list):
            return [self.follow(item, before) for item in value]
        if not (before and isinstance(value, str)):
            return value
        inside = re.compile(rf"(?:^|(?<=[=,])){re.escape(before)}[/\\]([^,:]*)")
        return inside.sub(lambda old: str(new) if (new := self.root / old[1]).exists() else old[0], value)

    def memories(self, check: Callable[..., object] = dict) -> list[Memory]:
        """Return what each dataset remembers, in the order of their last `features` runs. `check` gets its options."""
        path = self.settings if self.settings.exists() else self.root / "features" / ".last.json"  # as in 0.1.1
        if not path.exists():
            return []
        try:
            record = json.loads(path.read_bytes())
            if path != self.settings:
                return [_from_first_release(**run) for run in record.values()]
            version = int(record["format"])
            memories = [Memory(**memory) for memory in record["datasets"]] if version <= FORMAT else []
            for memory in memories:
                check(**memory.options)
                memory.dataset = self.follow(memory.dataset, record.get("workspace"))
                memory.options = {key: self.follow(own, record.get("workspace")) for key, own in memory.options.items()}
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged ({error}). It holds each dataset's sheet and groups, and scores would be wrong "
                "without them. Mend it, or delete it and give labels=, group_pattern= and the like again."
            ) from None
        check_format(path, version, FORMAT)
        return memories

    @contextmanager
    def remembering(self) -> Iterator[list[Memory]]:
        """Yield the memories, and save what is changed in them."""
        with locked(self.root / "features"):
            memories = self.memories()
            before = list(map(asdict, memories))
            yield memories
            if (after := list(map(asdict, memories))) != before or not self.settings.exists():
                record = {"format": FORMAT, "workspace": str(self.root), "datasets": after}
                write_text(self.settings, json.dumps(record, indent=2, default=str))


def _from_first_release(name: str, dataset: str, extracted: list[str] | None = None, **options: Any) -> Memory:
    return Memory(name, dataset, options, extracted or [])

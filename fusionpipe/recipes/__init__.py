"""The papers' experiments and the training schedules, as TOML."""

import tomllib
from importlib.resources import files
from typing import Any

PAPERS = ("addition-net-aco", "hybrid-handcrafted", "sc-mp-mixer", "transfer-clahe", "small-cnns")


def load_recipe(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__name__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))

"""Read `STAGE --name value`, with a parser that is built from the stages' options."""

import argparse
from dataclasses import fields
from typing import Any, NoReturn

from fusionpipe import __version__
from fusionpipe.errors import InputError, choose
from fusionpipe.options import STAGES
from fusionpipe.options.base import check_names
from fusionpipe.options.methods import as_typed


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. Write options as --name value; see `{self.prog} --help`.")


def parse(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    parser = Parser(prog="fusionpipe", description="Classify white blood cells in microscope images.")
    parser.add_argument("--version", action="version", version=f"fusionpipe {__version__}")
    stages = parser.add_subparsers(dest="stage", metavar="STAGE")
    for name, (options, text) in STAGES.items():
        stage = stages.add_parser(name, help=text, description=text, allow_abbrev=False)
        for item in fields(options):
            flags = dict.fromkeys([f"--{item.name.replace('_', '-')}", f"--{item.name}"])
            default = "" if item.default is None else f" (default: {item.default})"
            stage.add_argument(*flags, metavar="X", default=argparse.SUPPRESS, help=item.metadata["help"] + default)
    if arguments and not arguments[0].startswith("-"):
        name = choose("stage", arguments[0], STAGES)
        named = [word[2:].partition("=")[0].replace("-", "_") for word in arguments if word.startswith("--")]
        check_names(STAGES[name][0], [word for word in named if word != "help"])
    given = vars(parser.parse_args(arguments or ["--help"]))
    return given.pop("stage"), as_typed(given)

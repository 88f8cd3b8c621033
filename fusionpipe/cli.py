"""The command line: `fusionpipe STAGE --name value`, built from the stages' options."""

import argparse
import errno
import io
import sys
from dataclasses import fields
from importlib import import_module
from typing import NoReturn

from fusionpipe.errors import InputError, choose
from fusionpipe.options import STAGES, check_names


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. Write options as --name value; see `{self.prog} --help`.")


def parse(arguments: list[str]) -> tuple[str, dict[str, str]]:
    parser = Parser(prog="fusionpipe", description="Classify white blood cells in microscope images.")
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
    return given.pop("stage"), given


def main(arguments: list[str] | None = None) -> int:
    """Run a stage. The status is 0 when done, 2 for a fault in the input, and 1 for anything else."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that cannot show a name must not end the run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        name, given = parse(sys.argv[1:] if arguments is None else arguments)
        import_module(f"fusionpipe.stages.{name}").run(STAGES[name][0](**given))
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "Free some space and run it again; finished work is kept." if full else "Check the path and its rights."
        print(f"Error: {error}. {fix}", file=sys.stderr)
        return 1 if full or error.filename is None else 2
    except KeyboardInterrupt:
        print("Stopped. Finished work is kept; the same command resumes.", file=sys.stderr)
        return 1
    return 0

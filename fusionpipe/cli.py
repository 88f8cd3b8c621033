"""The command line. It imports almost nothing until it can answer Ctrl-C."""

import errno
import gc
import io
import sys

STOPPED = "Stopped. Finished work is kept; the same command resumes."


def program() -> int:
    """Run `main` as a whole process. The libraries' objects live to its end, so it is no use to search them often."""
    gc.set_threshold(10_000)
    try:
        return main(alone=True)
    finally:
        gc.freeze()


def main(arguments: list[str] | None = None, alone: bool = False) -> int:
    """Run a stage. The status is 0 when done, 2 for a fault in the input, and 1 for anything else.

    `alone` says that nothing else runs in this process.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console that cannot show a name must not end the run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        from fusionpipe.interrupts import Interrupts

        with Interrupts(STOPPED) as interrupts:
            from importlib import import_module

            from fusionpipe.arguments import parse
            from fusionpipe.errors import InputError
            from fusionpipe.memory import own_process
            from fusionpipe.options import STAGES

            if alone:
                own_process()
            try:
                name, given = parse(sys.argv[1:] if arguments is None else arguments)
                stage = import_module(f"fusionpipe.stages.{name}")
                interrupts.begun = True
                stage.run(STAGES[name][0](**given))
            except InputError as error:
                print(f"Error: {error}", file=sys.stderr)
                return 2
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "Free some space and run it again; finished work is kept." if full else "Check the path and its rights."
        print(f"Error: {error}. {fix}", file=sys.stderr)
        return 1 if full or error.filename is None else 2
    except KeyboardInterrupt:
        print(STOPPED, file=sys.stderr)
        return 1
    return 0

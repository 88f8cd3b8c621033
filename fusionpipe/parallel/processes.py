"""Worker processes that leave Ctrl-C to their parent, and end when it does."""

import os
import pickle
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import psutil
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.backend.reduction import dump

from fusionpipe.memory import own_process

ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@contextmanager
def processes(count: int) -> Iterator[Callable[[Callable[[Any], Any], Any], Any]]:
    """Yield a function that calls another in a worker. Any number of threads may use it at once.

    Results come back in files. One thread reads the pool's pipe for all workers, and waits for the GIL every 64 KB.
    """
    with (
        tempfile.TemporaryDirectory(prefix="fusionpipe-") as folder,
        ProcessPoolExecutor(count, initializer=_start, initargs=(os.getpid(), folder), env=ENVIRONMENT) as pool,
    ):

        def run(function: Callable[[Any], Any], argument: Any) -> Any:
            path = Path(folder, str(threading.get_ident()))
            with _deaf_to_ctrl_c():
                future = pool.submit(_answer, function, argument, path)
            future.result()
            with path.open("rb") as stream:
                result = pickle.load(stream)
            path.unlink()
            return result

        yield run


def _answer(function: Callable[[Any], Any], argument: Any, path: Path) -> None:
    result = function(argument)
    with path.open("wb") as stream:
        dump(result, stream, protocol=5)  # writes arrays without copying them


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Ctrl-C is for the parent to answer. A worker inherits this mask, which covers even its first imports."""
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _start(parent: int, folder: str) -> None:
    def end_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:  # dead, but not yet waited for
                time.sleep(0.2)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cv2.setNumThreads(1)
    own_process()
    threading.Thread(target=end_with_parent, daemon=True).start()

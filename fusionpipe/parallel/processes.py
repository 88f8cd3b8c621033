"""Worker processes that leave Ctrl-C to their parent, and end when it does."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import cv2
import psutil
from joblib.externals.loky import ProcessPoolExecutor

from fusionpipe.memory import own_process

ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@contextmanager
def processes(count: int) -> Iterator[Callable[[Callable[[Any], Any], Any], Any]]:
    """Yield a function that calls another in a worker. Any number of threads may use it at once."""
    with ProcessPoolExecutor(count, initializer=_start, initargs=(os.getpid(),), env=ENVIRONMENT) as pool:

        def run(function: Callable[[Any], Any], argument: Any) -> Any:
            with _deaf_to_ctrl_c():
                future = pool.submit(function, argument)
            return future.result()

        yield run


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """Ctrl-C is for the parent to answer. A worker inherits this mask, which covers even its first imports."""
    with ExitStack() as stack:
        if hasattr(signal, "pthread_sigmask"):
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _start(parent: int) -> None:
    def end_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:  # dead, but not yet waited for
                time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    cv2.setNumThreads(1)
    own_process()
    threading.Thread(target=end_with_parent, daemon=True).start()

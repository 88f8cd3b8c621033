"""Worker processes that hand back large results quickly, and end when their parent does."""

import os
import pickle
import shutil
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import psutil
from joblib.externals.loky import ProcessPoolExecutor

ENVIRONMENT = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    # Or glibc hands each image's memory back to the system, and faults it in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


@contextmanager
def processes(count: int) -> Iterator[Callable[[Callable[[Any], Any], Any], Any]]:
    """Yield a function that calls another in a worker. Any number of threads may use it at once.

    Results come back as files, which the threads read side by side; the pool's one pipe would be the bottleneck.
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(count, initializer=_start, initargs=(os.getpid(), folder), env=ENVIRONMENT) as pool,
    ):

        def run(function: Callable[[Any], Any], argument: Any) -> Any:
            pool.submit(_answer, function, argument, path := Path(folder, uuid.uuid4().hex)).result()
            with path.open("rb") as stream:
                result = pickle.load(stream)
            path.unlink()
            return result

        yield run


def _answer(function: Callable[[Any], Any], argument: Any, path: Path) -> None:
    with path.open("wb") as stream:
        pickle.dump(function(argument), stream, pickle.HIGHEST_PROTOCOL)


def _start(parent: int, folder: str) -> None:
    def end_with_parent() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    cv2.setNumThreads(1)
    threading.Thread(target=end_with_parent, daemon=True).start()

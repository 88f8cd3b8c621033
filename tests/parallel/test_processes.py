import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from fusionpipe.parallel.processes import processes


def test_results_and_errors_come_back():
    with processes(1) as run:
        assert run(lambda _: os.getpid(), None) != os.getpid()
        with pytest.raises(ZeroDivisionError):
            run(lambda n: 1 / n, 0)
        assert run(bytes, 1 << 22) == bytes(1 << 22)


def test_each_thread_gets_its_own_array_and_no_file_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with processes(2) as run, ThreadPoolExecutor(5) as threads:
        arrays = list(threads.map(lambda n: run(lambda n: np.full(n * 9999, n), n), range(30)))
        assert not list(tmp_path.glob("fusionpipe-*/*"))
    assert all(np.array_equal(array, [n] * n * 9999) and array.flags.writeable for n, array in enumerate(arrays))
    assert not list(tmp_path.glob("fusionpipe-*"))


def test_a_killed_run_leaves_no_workers_and_no_files(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    code = """if True:
        import os, time
        from fusionpipe.parallel.processes import processes
        with processes(1) as run:
            print(run(lambda _: os.getpid(), None), flush=True)
            time.sleep(60)"""
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        assert list(tmp_path.glob("fusionpipe-*"))
        parent.kill()
        parent.communicate(timeout=20)  # ends once the workers close their output; until then the parent is a zombie
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE or psutil.wait_procs([worker], 5)[0]
    assert not list(tmp_path.glob("fusionpipe-*"))


def test_ctrl_c_does_not_reach_a_worker_that_is_starting(capfd):
    earlier = set(psutil.Process().children())
    with processes(1) as run, ThreadPoolExecutor(1) as threads:
        answer = threads.submit(run, abs, -1)
        while not answer.done():
            for child in set(psutil.Process().children()) - earlier:
                child.send_signal(signal.SIGINT)
            time.sleep(0.02)
        assert answer.result() == 1
    assert "Traceback" not in capfd.readouterr().err

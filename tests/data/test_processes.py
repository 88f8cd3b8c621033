import os
import subprocess
import sys

import psutil
import pytest

from fusionpipe.data.processes import processes


def test_results_and_errors_come_back():
    with processes(1) as run:
        assert run(lambda _: os.getpid(), None) != os.getpid()
        with pytest.raises(ZeroDivisionError):
            run(lambda n: 1 / n, 0)
        assert run(bytes, 1 << 22) == bytes(1 << 22)


def test_a_killed_run_leaves_no_workers_and_no_files(tmp_path):
    code = """if True:
        import os, time
        from fusionpipe.data.processes import processes
        with processes(1) as run:
            print(run(lambda _: os.getpid(), None), flush=True)
            time.sleep(60)"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, env=environment) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        assert list(tmp_path.iterdir())
        parent.kill()
    worker.wait(20)
    assert not list(tmp_path.iterdir())

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hedgerow

JOB = """import numpy, hedgerow.engine.columns as c
c.parents(numpy.arange(3)), c.parents(numpy.int32([0]))"""


def said_at_a_terminal(cache):
    ours, theirs = pty.openpty()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    subprocess.run([sys.executable, "-c", JOB], env=environment, stderr=theirs, check=True)
    os.write(theirs, b".")
    said = os.read(ours, 1000).decode()
    os.close(ours), os.close(theirs)
    return said


def test_only_the_first_run_says_that_it_is_compiling(tmp_path):
    assert said_at_a_terminal(tmp_path).count("compiling") == 1
    assert said_at_a_terminal(tmp_path) == "."


@pytest.mark.parametrize("carries_kernels", [False, True])
def test_a_change_to_an_imported_kernel_is_noticed(tmp_path, carries_kernels):
    package = tmp_path / "hedgerow"
    shutil.copytree(Path(hedgerow.__file__).parent, package)
    if carries_kernels:
        (package / "kernels").mkdir()
    header = "from hedgerow.compiled import kernel\n"
    (package / "outer.py").write_text(
        f"{header}from hedgerow.inner import model\n@kernel\ndef run(): return model()\n"
    )
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
        "PYTHONPATH": str(tmp_path),
    }
    job = "from hedgerow.outer import run; print(run(), sum(run.stats.cache_hits.values()))"

    def run(value):
        (package / "inner.py").write_text(f"{header}@kernel\ndef model(): return {value}\n")
        return subprocess.check_output([sys.executable, "-Bc", job], env=environment).split()

    assert [run(1), run(1), run(2)] == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]

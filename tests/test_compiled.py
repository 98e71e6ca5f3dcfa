import os
import pty
import subprocess
import sys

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

"""Builds as hatchling does, but puts compiled kernels in the wheel, so that users need not wait."""

import os
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hatchling import build
from hatchling.build import *  # noqa: F403

ROOT = Path(__file__).parents[1]
KERNELS = ROOT / "shared" / "hedgerow" / "kernels"
JOBS = ("trades", "answers", "advice", "quotes")


def get_requires_for_build_wheel(config_settings=None):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return [*build.get_requires_for_build_wheel(config_settings), *project["dependencies"]]


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    shutil.rmtree(KERNELS, ignore_errors=True)
    KERNELS.mkdir()
    try:
        _compile()
        return build.build_wheel(wheel_directory, config_settings, metadata_directory)
    finally:
        shutil.rmtree(KERNELS)


def _compile():
    sys.path.insert(0, str(ROOT / "shared"))
    from hedgerow.kernel_cache import PORTABLE, runs_portable

    # pip hands over the build's own packages through PYTHONPATH.
    paths = [ROOT / "shared", ROOT / "services", *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "NUMBA_CACHE_DIR": str(KERNELS),
    }
    if runs_portable():
        environment |= {"NUMBA_CPU_NAME": PORTABLE, "NUMBA_CPU_FEATURES": ""}

    def exercise(job):
        command = [sys.executable, ROOT / "building" / "exercise.py", job]
        subprocess.run(command, env=environment, check=True)

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        list(threads.map(exercise, JOBS))

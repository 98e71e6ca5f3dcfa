"""The Dockerfile's steps, in an empty folder and a new virtual environment.

They install and compile everything, so this runs only when named: `make check-image`.
"""

import shutil
import sys
from pathlib import Path

import pytest
from servers.commands import ROOT
from tests.deployment.hosting import Host, wait_for_the_feed
from tests.deployment.manifests import compose_containers, output_of

from hedgerow.kernel_cache import runs_portable

pytestmark = pytest.mark.timeout(1800)

LINES = (ROOT / "Dockerfile").read_text().splitlines()
STEPS = [line.split(maxsplit=1) for line in LINES if line and not line.startswith("#")]
HOME = "/opt/hedgerow"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The folder that the last stage copies."""
    home, sources = tmp_path_factory.mktemp("image"), tmp_path_factory.mktemp("src")
    python = Path(sys.base_prefix, "bin", "python3")
    for instruction, text in STEPS:
        text = text.replace(HOME, str(home))
        if instruction == "COPY" and not text.startswith("--from"):
            *names, target = text.split()
            for name in names:
                copy(name, sources / target)
        elif instruction == "RUN":
            command = text.replace("python -m", f"{python} -m")
            output_of("sh", "-c", command, cwd=sources)
    shutil.rmtree(sources)
    return home


def copy(name, target):
    assert f"!{name}" in (ROOT / ".dockerignore").read_text().splitlines()
    if (ROOT / name).is_dir():
        shutil.copytree(ROOT / name, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copy(ROOT / name, target)


def files(folder):
    return {file.relative_to(folder): file.stat().st_size for file in folder.rglob("*.*")}


def test_the_last_stage_has_the_image_and_runs_as_the_pods_user():
    assert ["COPY", f"--from=build {HOME} {HOME}"] in STEPS
    assert ["USER", "10001:10001"] in STEPS


def test_any_user_can_read_the_image(image):
    assert all(file.stat().st_mode & 0o004 for file in image.rglob("*"))


def test_the_services_run_without_compiling_or_writing_to_the_image(image, tmp_path):
    before, cache = files(image), tmp_path / "kernels"
    # The image's kernels must not be for the processor that built them alone.
    variables = {"NUMBA_CACHE_DIR": str(cache)}
    variables |= {"NUMBA_CPU_NAME": "haswell"} if runs_portable() else {}
    with Host(compose_containers(), tmp_path, [image / "venv/bin/hedgerow"], variables) as host:
        wait_for_the_feed(host.start().processes["prometheus"])
    assert list(cache.glob("*")) == []
    assert files(image) == before

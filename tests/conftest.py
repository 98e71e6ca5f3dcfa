import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

REAL_DATA = Path(__file__).parents[2] / "shared" / "data"

# Seeded and quick. The first example pays for compiling, hence no deadline.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real logs and quotes, which cannot be redistributed."""
    if not REAL_DATA.is_dir():
        pytest.skip("the real data is not beside the project")
    return REAL_DATA


@pytest.fixture(scope="session")
def cli():
    """Runs `hedgerow` in a process of its own."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "hedgerow_services", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **options)

    return run

"""The `python` and `sh` examples of the manual run, each page from the top in an empty folder."""

import re
import subprocess
import sys

import pytest
from tests.examples import EXAMPLE, ROOT, reader

import hedgerow

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASE = "e10bfb8"
# For each released example that no longer runs: words from it, and from its step in the changelog.
UPGRADED = {"class Streak(Family)": "A `Family` is now two compiled functions"}


def git(*arguments):
    return subprocess.check_output(["git", "-C", ROOT, *arguments], text=True)


def released_pages():
    found = git("grep", "-lE", "^```(python|sh)$", RELEASE, "--", "README.md", "docs/*.md")
    return found.split()


@pytest.fixture
def run(tmp_path, monkeypatch, request):
    return reader(tmp_path, monkeypatch, request)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, run):
    for language, code in EXAMPLE.findall(page.read_text()):
        run(language, code)


@pytest.mark.parametrize("page", released_pages())
def test_released_examples_still_run_or_have_an_upgrade_step(page, run):
    for language, code in EXAMPLE.findall(git("show", page)):
        if step := next((step for words, step in UPGRADED.items() if words in code), None):
            assert step in (ROOT / "CHANGELOG.md").read_text()
        else:
            run(language, code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_site_builds_with_no_broken_link_and_has_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    api = (tmp_path / "api.html").read_text()
    for name in {*hedgerow.__all__, "learn", "mastery", "smile"} - {"client", "dpp"}:
        assert re.search(rf'id="hedgerow[\w.]*\.{name}"', api), name

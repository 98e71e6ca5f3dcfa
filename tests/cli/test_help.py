import shlex
from importlib.metadata import version

import pytest
import typer
from typer.testing import CliRunner

from hedgerow_services.cli.help import JOBS, examples
from hedgerow_services.cli.main import build_app

APP = build_app()


def leaves(command, *path):
    if not hasattr(command, "list_commands"):
        yield path, command
        return
    for name in command.list_commands(None):
        yield from leaves(command.get_command(None, name), *path, name)


COMMANDS = dict(leaves(typer.main.get_command(APP)))


def printed(*arguments):
    result = CliRunner().invoke(APP, arguments)
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def test_the_version_is_the_installed_one():
    assert printed("--version") == f"hedgerow {version('hedgerow')}"


def test_commands_are_listed_by_job_with_replay_first():
    text = printed("--help")
    places = [text.index(job) for job in JOBS]
    assert places == sorted(places)
    assert text[places[0] :].split("│")[1].startswith(" replay ")
    assert "Commands" not in text


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_each_command_shows_examples_that_it_accepts(path):
    assert examples(*path)
    for example in examples(*path):
        assert f"hedgerow {example}" in printed(*path, "--help")
        COMMANDS[path].make_context(path[-1], shlex.split(example)[len(path) :])

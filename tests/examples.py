"""Running the examples in a page of Markdown, as a reader would."""

import os
import re
import subprocess
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

from hedgerow.domains import DOMAINS

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def reader(folder, monkeypatch, request):
    """A function that runs one example after another in a folder, and returns what each prints."""
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names, before = {}, set(DOMAINS)
    # An example may register a domain.
    request.addfinalizer(lambda: [DOMAINS.pop(name) for name in set(DOMAINS) - before])

    def run(language, code):
        if language == "python":
            with redirect_stdout(StringIO()) as printed:
                exec(compile(code, "example", "exec"), names)
            return printed.getvalue()
        done = subprocess.run(
            ["sh", "-ec", code], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stdout}"
        return done.stdout

    return run

"""Time and peak memory of the command, from tiny logs to the slides' size, and on odd shapes."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

SLIDES = "--students 179106 --questions 6045"
LOGS = [
    ("100 answers", "answers --events 100", "default"),
    (
        "485,147 answers",
        "answers --events 485147 --students 17911 --questions 6045",
        "paper default",
    ),
    ("4,851,475 answers, 179,106 students", f"answers --events 4851475 {SLIDES}", "paper default"),
    ("100 trades", "trades --events 100", "default"),
    ("200,000 trades", "trades --events 200000", "default"),
    ("2,000,000 trades", "trades --events 2000000", "paper default"),
    ("200,000 trades, 5,000 underlyings", "trades --events 200000 --underlyings 5000", "default"),
    ("200,000 trades, 5,000 strikes", "trades --events 200000 --strikes 5000", "paper default"),
]


def hedgerow(arguments):
    """Processor seconds and peak megabytes of one command."""
    command = [sys.executable, "-m", "hedgerow_services", *arguments.split()]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def show(name, path, presets):
    for preset in presets.split():
        out = path.with_name("out.parquet")
        seconds, megabytes = hedgerow(f"replay {path} --preset {preset} --out {out}")
        print(f"| {name} | `{preset}` | {seconds:.1f} s | {megabytes:,.0f} MB |", flush=True)


def main():
    print("| Log | Preset | Time | Memory |\n|---|---|---|---|")
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        for name, options, presets in LOGS:
            hedgerow(f"simulate {options} --out {path}")
            show(name, path, presets)

        tags = [" ".join(map(str, random.choice(500, 50, replace=False))) for _ in range(2000)]
        questions = random.integers(2000, size=100_000)
        answers = {"student": random.integers(1000, size=len(questions)), "question": questions}
        answers |= {"tags": pl.Series(tags).str.split(" ")[questions], "correct": questions % 2}
        pl.DataFrame(answers).write_parquet(path.with_suffix(".parquet"))
        show("100,000 answers, 50 tags each", path.with_suffix(".parquet"), "default")

        advice = pl.DataFrame(random.random((1000, 10_000)).round(4))
        advice.with_columns(outcome=random.random(1000)).write_csv(path)
        show("1,000 steps of 10,000 experts", path, "default")


if __name__ == "__main__":
    main()

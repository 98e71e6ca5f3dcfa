"""Time and peak memory of the command, from tiny logs to the slides' size, and on odd shapes."""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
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
READ = "import sys; from hedgerow.files import read_log; read_log(sys.argv[1])"


def python(*arguments):
    """Processor seconds and peak megabytes of one process."""
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def hedgerow(*arguments):
    return python("-m", "hedgerow_services", *arguments)


def show(name, path, presets):
    for preset in presets.split():
        if preset == "reading":
            seconds, megabytes = python("-c", READ, path)
        else:
            out = path.with_name("out.parquet")
            seconds, megabytes = hedgerow("replay", path, "--preset", preset, "--out", out)
        work = "reading alone" if preset == "reading" else f"`{preset}`"
        print(f"| {name} | {work} | {seconds:.1f} s | {megabytes:,.0f} MB |", flush=True)


def many_tags(path, random):
    tags = [" ".join(map(str, random.choice(500, 50, replace=False))) for _ in range(2000)]
    questions = random.integers(2000, size=100_000)
    answers = {"student": random.integers(1000, size=len(questions)), "question": questions}
    answers |= {"tags": pl.Series(tags).str.split(" ")[questions], "correct": questions % 2}
    pl.DataFrame(answers).write_parquet(path)


def many_experts(path, random):
    advice = pl.DataFrame(random.random((1000, 10_000)).round(4))
    advice.with_columns(outcome=random.random(1000)).write_csv(path)


def few_awake(path, random):
    with path.open("w") as file:
        for awake in random.integers(10_000, size=(100_000, 10)).tolist():
            advice = {f"e{expert}": random.random() for expert in awake}
            print(json.dumps({"advice": advice, "outcome": random.random()}), file=file)


def grockit(path, random, rows=4_851_475):
    question, outcome = random.integers(6045, size=rows), random.choice([1, 1, 1, 2, 2, 3], rows)
    tags = [" ".join(map(str, random.choice(280, 1 + at % 5, replace=False))) for at in range(6045)]
    start = pl.from_epoch(pl.Series(1_283_335_200 + random.integers(30_000_000, size=rows)))
    answers = {
        "correct": (outcome == 1).astype(int),
        "outcome": outcome,
        "user_id": np.sort(random.integers(179_106, size=rows)),
        "question_id": question,
        "track_name": question % 9,
        "subtrack_name": question % 16,
        "tag_string": pl.Series(tags)[question],
        "round_started_at": start,
        "answered_at": start.dt.offset_by("40s").set(pl.Series(outcome == 3), None),
    }
    pl.DataFrame(answers).write_csv(path, null_value="NULL", datetime_format="%F %T")


SHAPES = [
    ("100,000 answers, 50 tags each", many_tags, "default"),
    ("1,000 steps of 10,000 experts", many_experts, "reading default"),
    ("100,000 steps of 10,000 experts, 10 awake", few_awake, "default"),
    ("4,851,475 rows in Grockit's layout", grockit, "reading"),
]


def main():
    print("| Log | Preset | Time | Memory |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        for name, options, presets in LOGS:
            hedgerow("simulate", *options.split(), "--out", path)
            show(name, path, presets)
        for name, write, presets in SHAPES:
            # Apart, since a child's peak memory is never reported as less than its parent's.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write, path.with_name("log"), np.random.default_rng(0)).result()
            show(name, path.with_name("log"), presets)


if __name__ == "__main__":
    main()

"""The tables of docs/slides.md: `python -m benchmarks.slides [FOLDER OF REAL LOGS]`."""

import sys
from pathlib import Path

import numpy as np

from hedgerow.aggregation.steps import Steps
from hedgerow.engine.columns import frozen
from hedgerow.exams.studies import CONSTANT_EXPERTS, loss_by_history, study_holdout
from hedgerow.files import read_log
from hedgerow.options.study import RULES, study_diameters
from hedgerow.pipelines import Pipeline
from hedgerow.replaying import replay_log
from hedgerow.settings import Settings

FOLDER = Path(__file__).parents[2] / "shared" / "data"
TRADES = {
    "txo": ["txo_2021-08.csv"],
    "btc": ["btc_2022-12.csv"],
    "vix": ["cboe_vix_2016-06-01.csv"],
}
ANSWERS = {
    "statics": ["statics_train.csv", "statics_test.csv"],
    "spanish": ["spanish.csv"],
    "algebra05": ["algebra05.csv"],
    "cloze": ["cloze.tsv.gz"],
    "forget-se": ["forget_se.csv"],
}


def trade_figures(log):
    """Mean squared errors over naive's, and regrets."""
    study = study_diameters(log)
    naive = study.baselines["naive"]
    figures = {"Trades scored": f"{study.scored:,}"}
    figures |= {
        name.title(): f"{study.baselines[name] / naive:.3f}" for name in ("smoothed", "regression")
    }
    for rule in RULES:
        means = np.array(study.up_to[rule]) / naive
        for largest in (1, 2, 4, 5, 10):
            figures[f"Diameters up to {largest}, {rule}"] = f"{means[largest - 1]:.3f}"
        figures[f"Best largest diameter, {rule}"] = str(means.argmin() + 1)
        figures[f"Diameter 5 alone, {rule}"] = f"{study.alone[rule][4] / naive:.3f}"
    default, paper = (
        replay_log(log, Pipeline(log.kind, Settings(preset))) for preset in ("default", "paper")
    )
    summary = default.summary
    figures["`default`"] = f"{summary['mean_loss'] / summary['baselines']['naive']:.3f}"
    worst = paper.weights.sort("regret").row(-1, named=True)
    figures["`paper`: total loss"] = f"{np.nansum(paper.numbers('loss')):.3g}"
    figures["`paper`: largest regret; its bound"] = f"{worst['regret']:.3g}; {worst['bound']:.3g}"
    return figures


def counts_alone(paper):
    """The mean loss of merging only a (k+1)/(n+2) expert for each student and each question."""
    rule, forecasts = paper.pipeline.aggregator.rule, paper.forecasts
    students, questions = (
        forecasts[name].rank("dense").to_numpy() for name in ("student", "question")
    )
    experts = np.column_stack([students, students.max() + questions]).ravel().astype(np.int32)
    advice = forecasts.select("baseline:student mean", "baseline:question mean").to_numpy().ravel()
    steps = Steps(
        starts=np.arange(0, len(advice) + 1, 2),
        learners=np.zeros(len(forecasts), np.int32),
        outcomes=frozen(paper.numbers("outcome")),
        experts=experts,
        advice=frozen(advice),
        priors=np.ones(len(advice)),
    )
    records = np.zeros(experts.max() + 1, rule.dtypes[0]), np.zeros(1, rule.dtypes[1])
    return rule.run(steps, *records).losses.mean()


def answer_figures(log):
    """Mean base-10 log losses."""
    study, paper = study_holdout(log), replay_log(log, Pipeline(log.kind, CONSTANT_EXPERTS))
    figures = {"Answers; held out": f"{study.answers:,}; {study.held_out:,}"}
    figures |= {
        f"Whole log: {name}": f"{m.whole_log.loss:.4f}" for name, m in study.methods.items()
    }
    figures["Whole log: (k+1)/(n+2) per student and question"] = f"{counts_alone(paper):.4f}"
    figures["Held out: Rasch model"] = str(study.methods["Rasch model"].held_out)
    for name in ("paper preset", "default preset"):
        figures[f"Held out: {name} less Rasch"] = str(study.methods[name].over_rasch)
    curves = loss_by_history(paper)
    change = curves.losses["constant and tag experts"] - curves.losses["replay"]
    figures["Change from tag experts: all students; five longest"] = (
        f"{change[0]:+.4f}; {change[-1]:+.4f}"
    )
    return figures


def print_table(folder, logs, measure):
    columns = [measure(read_log([folder / file for file in files])) for files in logs.values()]
    print(f"| | {' | '.join(logs)} |\n|---|{'--:|' * len(logs)}")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")
    print(flush=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else FOLDER
    print_table(folder / "trades", TRADES, trade_figures)
    print_table(folder / "answers", ANSWERS, answer_figures)

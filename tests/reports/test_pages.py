import json
from importlib import resources

import numpy as np
import polars as pl
import pytest
from tests.reports.browser import chromium, opened, section
from tests.reports.reported import reported

import hedgerow
from hedgerow.files import write_table
from hedgerow.reports.page import format_cell
from hedgerow.simulation import simulate_answers, simulate_trades

PHONE = 390
ALWAYS = ["Regret against its bound", "Weights over time"]
HOSTILE = ["<script>", "</script><img src=x onerror=alert(1)>", "=1+1", "<b>a</b> &amp;", "<!--"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def charts(page):
    """The charts' titles. Each has points, and titled axes, and the page fits the screen."""
    for chart in page.locator(".chart").all():
        assert chart.locator(".xtitle").text_content()
        assert chart.locator(".ytitle").text_content()
        assert chart.evaluate("c => c.data.every(s => (s.z?.flat() ?? s.y).some(Number.isFinite))")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return [chart.get_attribute("aria-label") for chart in page.locator(".chart").all()]


def series(page, title):
    data = section(page, title).locator(".chart").evaluate("c => c.data")
    return {one["name"]: np.array(one["y"], float) for one in data}


def rows(page, title):
    return [row.split("\t") for row in section(page, title).locator("tr").all_inner_texts()[1:]]


def test_trades_from_the_command(cli, browser, tmp_path):
    write_table(simulate_trades(3000), tmp_path / "trades.csv")
    done = cli("replay", "trades.csv", "--report", "r.html", "--json", cwd=tmp_path)
    summary = json.loads(done.stdout)
    assert summary == hedgerow.replay(tmp_path / "trades.csv").summary
    with opened(browser, tmp_path / "r.html", PHONE) as page:
        assert charts(page) == [
            "Cumulative adjusted loss",
            "The fair surface",
            "The fair smile",
            "Volatility against trade number",
            "Volatility against strike",
            *ALWAYS,
        ]
        assert format_cell(summary["mean_loss"]) in page.inner_text("#result")
        adjusted = series(page, "Cumulative adjusted loss")
        for name in ("naive", "reference"):
            gain = summary["scored"] * (summary["mean_loss"] - summary["baselines"][name])
            assert adjusted[f"against {name}"][-1] == pytest.approx(gain)
        assert "against regression" in adjusted
        regret = series(page, "Regret against its bound")
        assert (regret["Largest regret"] <= regret["Its bound"]).all()
        assert sum(series(page, "Weights over time").values()) == pytest.approx(1)


def test_answers(browser, tmp_path):
    replay = reported(simulate_answers(3000), tmp_path / "r.html", "default")
    with opened(browser, tmp_path / "r.html") as page:
        assert charts(page) == [
            *("Mastery of the class", "A student's learning curves"),
            *("Calibration", "Loss by length of history", *ALWAYS),
        ]
        lookup = section(page, "A student's learning curves")
        lookup.locator("select").select_option("s7")
        forecaster = hedgerow.ExamForecaster()
        forecaster.replay(simulate_answers(3000))
        most = (
            forecaster.mastery("s7")
            .sort("answers", "tag", descending=[True, False])
            .row(0, named=True)
        )
        assert (
            lookup.locator(".legendtext")
            .first.text_content()
            .startswith("{tag}: {mastery:.0%}".format(**most))
        )
        curves = series(page, "Loss by length of history")
        assert list(curves) == ["Hedgerow", "constant experts", "constant and tag experts"]
        assert curves["Hedgerow"][0] == pytest.approx(replay.summary["mean_loss"])
        measures = [replay.summary[name] for name in ("mean_loss", "mean_absolute_error")]
        assert rows(page, "Against the baselines")[0][2:4] == list(map(format_cell, measures))


def test_table_1_from_the_command(cli, browser, tmp_path):
    table = resources.files("hedgerow") / "samples/table1.csv"
    cli("dpp", table, "--ask", "P(S > 2540)", "--report", tmp_path / "r.html", check=True)
    with opened(browser, tmp_path / "r.html", PHONE) as page:
        title, _ = charts(page)
        assert {"Lower", "Upper", "Kernel method"} < series(page, title).keys()
        assert page.inner_text("#result") == "P(S > 2540) lies between 0.46 and 0.64."


def test_diameters_from_the_command(cli, browser, tmp_path):
    write_table(simulate_trades(500), tmp_path / "t.csv")
    done = cli("study", "diameters", "t.csv", "--largest", 5, "--report", "r.html", cwd=tmp_path)
    with opened(browser, tmp_path / "r.html") as page:
        assert charts(page) == ["As the largest diameter grows", "Each diameter alone"]
        assert page.inner_text("#result") in done.stdout


def test_names_of_experts_stay_text(browser, tmp_path):
    values = np.random.default_rng(0).random((len(HOSTILE) + 1, 40))
    log = pl.DataFrame(dict(zip([*HOSTILE, "outcome"], values, strict=True)))
    replay = reported(log, tmp_path / "r.html")
    with opened(browser, tmp_path / "r.html") as page:
        assert charts(page) == ["Forecast against outcome", *ALWAYS]
        legend = section(page, "Weights over time").locator(".legendtext").all_text_contents()
        assert sorted(legend) == sorted(HOSTILE)
        assert {row[0] for row in rows(page, "The best experts in hindsight")} == set(HOSTILE)
    write_table(replay.weights, tmp_path / "weights.csv")
    assert "'=1+1" in pl.read_csv(tmp_path / "weights.csv")["expert"]


def test_names_of_students_questions_and_tags_stay_text(browser, tmp_path):
    # The first name is always answered wrongly, and the last answer cannot be used.
    names = HOSTILE * 10
    correct = [0, 1, 1, 1, 1] * 9 + [0, 1, 1, 1, 7]
    log = {"student": names, "question": names, "tags": [[n] for n in names], "correct": correct}
    replay = reported(pl.DataFrame(log), tmp_path / "r.html", "default")
    with opened(browser, tmp_path / "r.html", PHONE) as page:
        assert len(charts(page)) == 6
        labels = section(page, "Mastery of the class").locator(".ytick").all_text_contents()
        assert {label[:12] for label in labels if label} == {name[:12] for name in HOSTILE}
        assert set(page.locator("option").all_text_contents()) == set(HOSTILE)
        for title in ("The hardest questions", "The hardest tags"):
            assert rows(page, title)[0] == ["<script>", "10", "0"]
            assert {row[0] for row in rows(page, title)} == set(HOSTILE)
        assert [row[:3] for row in rows(page, "Rejects")] == [["out of range", "1", "record 50"]]
    write_table(replay.forecasts, tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["student"][2] == "'=1+1"

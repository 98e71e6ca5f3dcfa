"""What a reader does with a page: choosing, looking things up in their file, and printing."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from tests.reports.browser import chromium, opened, section
from tests.reports.reported import reported
from tests.reports.test_pages import PHONE, charts, rows, series

from hedgerow.files import read_log
from hedgerow.reports.page import format_cell
from hedgerow.simulation import simulate_trades

A4 = round(180 / 25.4 * 96)
WEIGHTS = "Weights over time"
NORTH, SOUTH = (f"gradient boosting on weather and prices, tuned for the {x}" for x in "NS")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def trades(tmp_path_factory):
    """Two underlyings, and a wild print on line 1,504 of a file with a title and a blank line."""
    folder = tmp_path_factory.mktemp("trades")
    wild = pl.when(pl.int_range(2000) == 1500).then(3.0)
    log = simulate_trades(2000, underlyings=2).with_columns(iv=wild)
    (folder / "t.csv").write_text("Trades of the desk\n" + log.write_csv().replace("\n", "\n\n", 1))
    return reported(folder / "t.csv", folder / "r.html", "default"), folder


def test_choosing_an_underlying_and_an_expiry(browser, trades):
    replay, folder = trades
    with opened(browser, folder / "r.html", PHONE) as page:
        for name in ("SIM2", "SIM1"):
            page.get_by_label("Underlying", exact=True).select_option(name)
            own = replay.forecasts.filter(underlying=name)
            menu = page.get_by_label("Expiry", exact=True)
            assert menu.locator("option").count() == own["expiry"].n_unique() > 2
            menu.select_option(index=2)
            day = menu.input_value()[:10]
            book = own.filter(pl.col("expiry").dt.strftime("%F") == day, type="put")
            title = "Volatility against strike"
            assert f"{name}, expiring {day}" in section(page, title).inner_text()
            assert series(page, title)["puts"] == pytest.approx(book["outcome"].to_numpy())
            drawn = series(page, "The fair surface")
            assert f"{name} at " in section(page, "The fair surface").inner_text()
            assert (drawn["10-delta put"] > drawn["50-delta call"]).all()
        assert charts(page)


def test_a_wild_print_is_found_in_the_file_and_brings_a_caution(browser, trades):
    replay, folder = trades
    wild = replay.forecasts.row(by_predicate=pl.col("row") == 1500, named=True)
    assert (folder / "t.csv").read_text().splitlines()[1503].endswith(",3.0")
    with opened(browser, folder / "r.html") as page:
        place, time, _, *numbers = rows(page, "Flagged trades")[0]
        assert (place, time) == ("line 1504", f"{wild['time']:%F %T}")
        assert numbers[:3] == ["300.00%", f"{wild['forecast']:.2%}", f"{3 - wild['forecast']:+.2%}"]
        assert page.inner_text("#caution").startswith("Caution: ")


def test_the_gate_passes_its_weight_down(browser, trades):
    with opened(browser, trades[1] / "r.html") as page:
        shares = series(page, WEIGHTS)
        assert "gate" not in shares
        assert sum(shares.values()) == pytest.approx(1)
        assert sum(layer.max() > 0.1 for layer in shares.values()) > 1


def test_plots_and_tables_fit_on_paper(browser, trades):
    with opened(browser, trades[1] / "r.html", 1400) as page:
        widths = "[...document.querySelectorAll('.svg-container')].map(c => c.offsetWidth)"
        before = page.evaluate(widths)
        page.evaluate(f"addEventListener('beforeprint', () => window.printed = {widths})")
        page.pdf(prefer_css_page_size=True)
        assert 0.9 * A4 < min(page.evaluate("printed")) <= max(page.evaluate("printed")) <= A4
        assert page.evaluate(widths) == before
        page.emulate_media(media="print")
        page.set_viewport_size({"width": A4, "height": 800})
        assert all(table.bounding_box()["width"] <= A4 for table in page.locator("table").all())
        style = page.locator("section").first.evaluate("s => getComputedStyle(s).breakInside")
        assert style == "avoid"


def test_advice_by_stream_and_date_with_long_names(browser, tmp_path):
    rng, days = np.random.default_rng(0), [datetime(2030, 1, 1) + timedelta(k) for k in range(150)]
    frames = []
    for stream, good, bad in (("north", NORTH, SOUTH), ("south", SOUTH, NORTH)):
        outcome = rng.normal(100, 10, len(days))
        advice = {good: rng.normal(outcome, 1), bad: rng.normal(outcome, 8)}
        frames.append(pl.DataFrame({"stream": stream, "time": days, "outcome": outcome} | advice))
    replay = reported(pl.concat(frames, how="diagonal"), tmp_path / "r.html", "default")
    south = replay.forecasts.filter(stream="south")
    with opened(browser, tmp_path / "r.html") as page:
        assert page.locator("#caution").count() == 0
        assert rows(page, "By stream")[1][:3] == ["south", "150", format_cell(south["loss"].mean())]
        page.get_by_label("Stream", exact=True).select_option("south")
        drawn = series(page, "Forecast against outcome")
        assert drawn["Hedgerow"] == pytest.approx(south["forecast"].to_numpy())
        assert drawn["outcome"] == pytest.approx(south["outcome"].to_numpy())
        for title in charts(page):
            assert "2030" in "".join(section(page, title).locator(".xtick").all_text_contents())
        for stream in ("north", "south"):
            section(page, WEIGHTS).locator("select").select_option(f"Stream {stream}")
            heaviest, *others = section(page, WEIGHTS).locator(".legendtext").all_text_contents()
            assert heaviest.endswith(f"tuned for the {stream[0].upper()}")
            assert heaviest not in others


@pytest.mark.parametrize("note", ["plain", '"two\nlines"'])
def test_rows_are_located_in_their_files(note, tmp_path):
    header = "student,question,correct,note\n"
    (tmp_path / "a.csv").write_text(f"Title\n{header}s,q,1,{note}\n\ns,r,0,\n")
    (tmp_path / "b.jsonl").write_text('{"student": "s", "question": "q", "correct": 1}\n')
    log = read_log([tmp_path / "a.csv", tmp_path / "b.jsonl"])
    last = 5 + note.count("\n")
    assert log.locate([2, 1, 0]) == ["b.jsonl, record 1", f"a.csv, line {last}", "a.csv, line 3"]

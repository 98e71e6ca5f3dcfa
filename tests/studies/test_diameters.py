import pytest

import hedgerow
from hedgerow.files import read_log
from hedgerow.options.study import study_diameters
from hedgerow.simulation import simulate_trades


def test_each_figure_is_that_of_a_replay_with_those_settings():
    trades = simulate_trades(600)
    study = study_diameters(read_log(trades), largest=5)
    paper = hedgerow.replay(trades, "paper").summary
    four = hedgerow.replay(trades, "paper", rule="adaptive", diameters="1,2,3,4").summary
    assert study.scored == paper["scored"]
    assert study.up_to["safe rate"][4] == pytest.approx(paper["mean_loss"])
    change = study.up_to["adaptive"][4] / four["mean_loss"] - 1
    assert study.summary()["fifth_added"]["adaptive"] == pytest.approx(change)
    assert study.baselines["naive"] == pytest.approx(paper["baselines"]["naive"])


def test_a_diameter_that_never_wakes_scores_as_naive():
    study = study_diameters(read_log(simulate_trades(200, strikes=3)), largest=5)
    assert study.alone["safe rate"][4] == study.baselines["naive"]


def test_a_log_with_nothing_to_score_is_refused():
    with pytest.raises(hedgerow.InputError, match="no trade can be scored"):
        study_diameters(read_log(simulate_trades(1)))

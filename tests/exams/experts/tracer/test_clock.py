import numpy as np
import pytest
from numba import njit

from hedgerow.exams.experts.tracer import features
from hedgerow.exams.experts.tracer.records import CLOCK

NOW, YEAR = 500_000, 24 * 365


@njit
def _readings(state, times):
    readings = np.empty((len(times), 2))
    for i, time in enumerate(times):
        readings[i, 0], readings[i, 1] = features.read_clock(state, time)
        features.advance_clock(state, time)
    return readings


def pauses_and_hours(*hours):
    return _readings(np.zeros(1, CLOCK)[0], 3600 * (NOW + np.array(hours, float))).T.tolist()


def test_only_breaks_count_in_whole_half_hours():
    pauses, hours = pauses_and_hours(0, 0.4, 0.8, 2.2, 2.3, 26.4)
    assert pauses == [0, 0, 0, 1, 0, 24]
    assert hours == [0, 0, 0, 1, 1, 25]


def test_a_missing_time_is_passed_over():
    assert pauses_and_hours(np.nan, 0, np.nan, 3)[1] == [0, 0, 0, 3]


@pytest.mark.parametrize("stray", [-NOW, -30, 40, 70_000_000])
def test_one_stray_time_is_taken_back(stray):
    assert pauses_and_hours(0, 5, stray, 5.1, 8.25)[1][-2:] == [5, 8]


def test_a_run_of_stray_times_does_not_stop_the_clock():
    pauses, hours = pauses_and_hours(0, 1e6, 2e6, 2e6, 1, 1.25, 4.25)
    assert pauses[-3:] == [0, 0, 3]
    assert hours[-1] <= 2 * YEAR + 3

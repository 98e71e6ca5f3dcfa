import numpy as np
from tests.stages import logs


def test_the_regression_recovers_a_parabola_and_is_flat_beyond_its_strikes():
    book = {"time": logs.START, "expiry": logs.START + 1e6, "forward": 100, "type": "call"}
    strikes = np.append(np.tile(np.linspace(80, 120, 9), 8), [97, 300])
    vols = (
        0.2 - 0.3 * np.log(strikes.clip(80, 120) / 100) + np.log(strikes.clip(80, 120) / 100) ** 2
    )
    events = [book | {"strike": k, "iv": v} for k, v in zip(strikes, vols, strict=True)]
    forecasts, _ = logs.run("trades", events, "paper")
    np.testing.assert_allclose(forecasts["baseline:regression"][-2:], vols[-2:], rtol=2e-3)

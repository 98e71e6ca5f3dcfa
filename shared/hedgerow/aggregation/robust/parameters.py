"""The robust rule's constants."""

ALLOWANCE = 3.0
WILD_ADVICE = 7.0
"""How many of the median's usual errors advice may lie from it."""
WILD_ERROR = 2.5
"""How many times the largest recent error an error may be."""
# The part of what it knows that each running figure forgets on each step.
FORGET_SLOW, FORGET_QUICK, FORGET_CHOICE, FORGET_DEPARTURE = 2e-5, 0.06, 0.002, 0.001
FORGET_ERROR, FORGET_USUAL, FORGET_PEAK, FORGET_BIAS = 0.06, 0.003, 0.005, 0.15
PACE, FIRST_VARIANCE = 0.6, 5.0
SIGNIFICANT = 4.0
"""The standard deviations by which a series must differ before it departs."""
WARM_UP = 10
"""The outcomes before the regression starts, while the blend itself is far off."""
YOUTH = 100
"""The outcomes before the regression has seen enough to outweigh one odd step."""
STRETCH = 0.3
"""By about what part the experts' own quantiles may be too wide or too narrow."""
STALE = 2.0
"""How many times the longest recent lag may pass before the latest errors foretell nothing."""
MOST_GAIN, MOST_LOSS, LEAST_UNIT = 1000.0, 30.0, 1e-100

"""The robust rule's constants."""

ALLOWANCE = 3.0
WILD_ADVICE = 7.0
"""How many of the median's usual errors advice may lie from it."""
EARNED_REACH = 16.0
"""How many it may be at most, on the strength of being more accurate than the median."""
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
"""The outcomes before the weights and the regression have seen enough to outweigh one odd step."""
FIRST_LOSS, FIRST_GAIN, LEEWAY = 1.25, 0.5, 0.2
"""The most that the first outcome counts for: times an expert's recent loss, and in standard
deviations of its gains. Each outcome of the youth adds the part `LEEWAY` to both."""
HEAD_START, HEAD_START_STEPS = 2.0, 13
"""The log odds for the quick blend at first, and the outcomes after which half of that is left."""
UNTRIED, UNTRIED_REACH = 0.5, 1.5
"""The loss with which an expert starts: for its quick weight, over as many steps, and for reach."""
FIRST_CHOICE_VARIANCE = 0.3
STRETCH = 0.3
"""By about what part the experts' own quantiles may be too wide or too narrow."""
STALE = 2.0
"""How many times the longest recent lag may pass before the latest errors foretell nothing."""
MOST_GAIN, MOST_LOSS, LEAST_UNIT = 1000.0, 30.0, 1e-100

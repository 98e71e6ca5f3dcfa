"""What a user would otherwise write. Tests also check the `paper` preset against the loop."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict

ETA, TOP = 2 / 25, 5.0


def paper_loop(trades):
    """The slides' method in plain Python, on (expiry, strike, type, volatility) tuples."""
    strikes, latest, log_weights = defaultdict(list), {}, defaultdict(float)
    forecasts = []
    for number, (expiry, strike, kind, vol) in enumerate(trades):
        ladder = strikes[expiry]
        place = bisect_left(ladder, strike)
        if place == len(ladder) or ladder[place] != strike:
            ladder.insert(place, strike)

        advice = {}
        for side in ("all", kind):
            for low in range(max(0, place - 4), place + 1):
                newest = (-1, None)
                for high in range(low, min(len(ladder), low + 5)):
                    newest = max(newest, latest.get((expiry, ladder[high], side), newest))
                    if high >= place and newest[0] >= 0:
                        advice[expiry, ladder[low], ladder[high], side] = newest[1]
        latest[expiry, strike, "all"] = latest[expiry, strike, kind] = number, vol
        if not advice:
            forecasts.append(math.nan)
            continue

        top = max(log_weights[expert] for expert in advice)
        at_zero = at_top = 0.0
        for expert, guess in advice.items():
            weight = log_weights[expert] - top
            at_zero += math.exp(weight - ETA * guess**2)
            at_top += math.exp(weight - ETA * (TOP - guess) ** 2)
        forecast = TOP / 2 + math.log(at_top / at_zero) / (2 * ETA * TOP)
        for expert, guess in advice.items():
            log_weights[expert] += ETA * ((forecast - vol) ** 2 - (guess - vol) ** 2)
        forecasts.append(forecast)
    return forecasts


def best_lr_features(answers):
    """Gervet et al.'s Best-LR, on (student, question, tags, correct) tuples."""
    wins, tries = Counter(), Counter()
    for student, question, tags, correct in answers:
        features = {f"question {question}": 1.0}
        scopes = {"all": student, "question": (student, question)}
        for tag in tags or ():
            features[f"tag {tag}"] = 1.0
            scopes[f"tag {tag}"] = student, "tag", tag
        for name, key in scopes.items():
            features[f"wins {name}"] = math.log1p(wins[key])
            features[f"tries {name}"] = math.log1p(tries[key])
            wins[key] += correct
            tries[key] += 1
        yield features, correct > 0.5

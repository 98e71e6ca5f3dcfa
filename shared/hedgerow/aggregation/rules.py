"""Choosing the game and the rule from settings."""

from hedgerow.aggregation.adaptive import AdaptiveRule
from hedgerow.aggregation.algorithm import AggregatingAlgorithm
from hedgerow.aggregation.bayes import BayesRule
from hedgerow.aggregation.games import LOG, SQUARE, Game, make_game
from hedgerow.aggregation.steps import Rule
from hedgerow.errors import InputError
from hedgerow.settings import Settings


def make_rule(game: Game, name: str, settings: Settings) -> Rule:
    """Fixed share runs on the Aggregating Algorithm if that applies, else on the adaptive rule."""
    share = settings.share if name == "fixed-share" else 0.0
    has_algorithm = game.binary or (game.bounded and game.code in (SQUARE, LOG))
    if name == "aa" and game.code == LOG and settings.eta is None:
        return BayesRule(game)
    if name == "aa" or (name == "fixed-share" and has_algorithm):
        return AggregatingAlgorithm.for_game(game, settings.eta, share)
    if settings.eta is not None:
        raise InputError("the adaptive rule has no learning rate: leave out eta, or set rule=aa")
    if game.binary:
        raise InputError("the simple prediction game needs the rule 'aa' or 'fixed-share'")
    return AdaptiveRule(game, share=share)


def own_experts_rule(settings: Settings, prefer_algorithm: bool = False) -> Rule:
    """The rule for a user's own experts.

    Unless one is named, it is the Aggregating Algorithm for a binary game or given bounds, and
    otherwise the adaptive rule. Absolute loss is binary only under `prefer_algorithm`, or "aa".
    """
    loss, bounds, name = settings.loss, settings.bounds, settings.rule
    prefer_algorithm = prefer_algorithm or settings.preset == "paper"
    binary = name == "aa" or (name is None and prefer_algorithm and bounds in (None, (0, 1)))
    game = make_game(loss, bounds, settings.quantile, binary)
    if name is None:
        mixable = loss == "log" or (loss == "square" and bounds is not None)
        name = "aa" if game.binary or mixable else "adaptive"
    return make_rule(game, name, settings)

"""Choosing the game and the rule from settings."""

from hedgerow.aggregation.adaptive import AdaptiveRule
from hedgerow.aggregation.algorithm import AggregatingAlgorithm
from hedgerow.aggregation.bayes import BayesRule
from hedgerow.aggregation.games import LOG, SQUARE, Game, make_game
from hedgerow.aggregation.robust.rule import RobustRule
from hedgerow.aggregation.steps import Rule
from hedgerow.errors import InputError
from hedgerow.settings import RuleName, Settings


def make_rule(game: Game, name: str, settings: Settings) -> Rule:
    """Fixed share runs on the Aggregating Algorithm if that applies, else on the adaptive rule."""
    if name == "robust":
        raise InputError(
            "the robust rule is for your own experts: choose aa, adaptive or fixed-share"
        )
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


def own_experts_rule(settings: Settings) -> Rule:
    """The rule for a user's own experts.

    Unless one is named, it is the robust rule. It is the Aggregating Algorithm for chances and
    for the simple game, or if a rate is given. The `paper` preset's choice never changes.
    """
    loss, name = settings.loss, settings.rule
    if loss == "brier":
        if name not in (None, "aa") or settings.eta or settings.bounds:
            raise InputError("Brier loss has one rule and one rate: leave out rule, eta and bounds")
        return RobustRule(Game(SQUARE, 0.0, 1.0))
    if name is None and (settings.eta or settings.preset == "paper" or loss in ("log", "simple")):
        name = former_rule_name(settings, prefer_binary=True)
    game = make_game(loss, settings.bounds, settings.quantile, binary=name == "aa")
    if name not in (None, "robust"):
        return make_rule(game, name, settings)
    if loss in ("log", "simple") or settings.eta:
        raise InputError("the robust rule takes square, absolute or pinball loss, and has no eta")
    return RobustRule(game)


def former_rule_name(settings: Settings, prefer_binary: bool) -> RuleName:
    """The rule under which state of format 1 was learned."""
    loss, bounds = settings.loss, settings.bounds
    binary = loss == "simple" or (loss == "absolute" and prefer_binary and bounds in (None, (0, 1)))
    mixable = loss == "log" or (loss == "square" and bounds is not None)
    return settings.rule or ("aa" if binary or mixable else "adaptive")

"""The settings of a stream."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from hedgerow.errors import InputError

Preset = Literal["default", "paper"]
Loss = Literal["square", "log", "absolute", "simple", "pinball", "brier"]
RuleName = Literal["robust", "aa", "adaptive", "fixed-share"]
MAX_DIAMETER = 50
Diameter = Annotated[int, Meta(ge=1, le=MAX_DIAMETER)]
Level = Annotated[float, Meta(gt=0, lt=1)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Which experts advise and how they are merged. `None` leaves a choice to the preset."""

    preset: Preset = "default"
    rule: RuleName | None = None
    eta: Annotated[float, Meta(gt=0, le=1e300)] | None = None
    """The Aggregating Algorithm's learning rate."""
    share: Annotated[float, Meta(gt=0, lt=1)] = 0.01
    """The part of the weight that fixed share spreads on each step."""

    loss: Loss = "square"
    """For a user's own experts, as are the next four."""
    bounds: tuple[float, float] | None = None
    quantile: Level = 0.5
    quantiles: Annotated[tuple[Level, ...], Meta(max_length=99)] = ()
    """Those to be made from point forecasts."""
    patience: Annotated[int, Meta(ge=1, le=10**7)] = 1_000_000
    """Pending advice lapses after this many later events of its stream."""

    diameters: Annotated[tuple[Diameter, ...], Meta(min_length=1)] | None = None
    """For trades: how many consecutive strikes a vicinity may hold."""
    counts: tuple[Literal["student", "question", "tag"], ...] = ()
    """For answers: which (k+1)/(n+2) experts join the pool."""
    frozen: bool = False
    """For answers: the models learn only what is particular to each student."""

    def named(self) -> dict[str, object]:
        """The settings that differ from the defaults."""
        usual = Settings()
        return {n: v for n, v in msgspec.to_builtins(self).items() if v != getattr(usual, n)}

    def check_resumes(self, stored: "Settings") -> None:
        """Refuse state that was learned under other settings."""
        for name in self.__struct_fields__:
            ours, theirs = getattr(self, name), getattr(stored, name)
            if ours != theirs and name != "frozen" and name not in self._idle():
                raise InputError(f"the state was made with {name}={theirs}, not {name}={ours}")

    def _idle(self) -> dict[str, str]:
        """The settings that have no effect beside the others, and what each needs."""
        needs = {"quantile": ("loss", "pinball"), "share": ("rule", "fixed-share")}
        return {
            name: f"{n}={value}" for name, (n, value) in needs.items() if getattr(self, n) != value
        }


_LISTS = ("bounds", "quantiles", "diameters", "counts")


def parse_settings(preset: str = "default", values: Mapping[str, object] | None = None) -> Settings:
    """Settings from values or their text, in which a list is separated by commas.

    >>> parse_settings("paper", {"diameters": "1,2", "eta": "0.05"}).named()
    {'preset': 'paper', 'eta': 0.05, 'diameters': (1, 2)}
    """
    fields: dict[str, object] = {"preset": preset}
    for name, value in (values or {}).items():
        if name not in Settings.__struct_fields__:
            known = ", ".join(Settings.__struct_fields__)
            raise InputError(f"there is no setting {name!r}; the settings are {known}")
        if name in _LISTS and isinstance(value, str):
            value = [item.strip() for item in value.strip("()[] ").split(",") if item.strip()]
        fields[name] = _plain(value)
    try:
        settings = msgspec.convert(fields, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"unusable setting: {_with_choices(error)}") from error
    for name, needed in settings._idle().items():
        if name in settings.named():
            raise InputError(f"the setting {name!r} would be ignored without {needed}")
    return settings


def _plain(value: object) -> object:
    """NumPy's numbers and arrays as Python's."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def _with_choices(error: msgspec.ValidationError) -> str:
    message = str(error).replace("$.", "")
    for name, choices in {"preset": Preset, "loss": Loss, "rule": RuleName}.items():
        if f"`{name}`" in message:
            return f"{message}; choose from {', '.join(choices.__args__)}"  # type: ignore[attr-defined]
    return message

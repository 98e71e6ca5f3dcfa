"""Errors that name a mistake in the input, as opposed to a fault in the program."""


class InputError(ValueError):
    """Input, settings or stored state that cannot be used. The message names the cause."""

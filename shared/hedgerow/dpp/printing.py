"""Writes an expression in the belief language."""

from typing import TYPE_CHECKING

from hedgerow.dpp.rational import show

if TYPE_CHECKING:
    from hedgerow.dpp.gambles import Node

_BINDING = {"or": 1, "and": 2, "not": 3, "compare": 4, "+": 5, "*": 6, "/": 6, "neg": 6, "^": 7}
_ATOM = 8


def write(node: "Node", context: int = 0) -> str:
    """The node's text, in brackets if it binds less tightly than its context."""
    binding = _BINDING.get(node.op, _ATOM)
    text = _bare(node, binding)
    if node.op == "number":
        binding = _BINDING["/"] if "/" in text or node.value < 0 else _ATOM
    return f"({text})" if binding < context else text


def _bare(node: "Node", binding: int) -> str:
    args = node.args
    match node.op:
        case "number":
            return show(node.value)
        case "var":
            return str(node.value.name)
        case "+":
            first, *rest = (write(arg, binding) for arg in args)
            return first + "".join(f" - {t[1:]}" if t[0] == "-" else f" + {t}" for t in rest)
        case "*" | "/":
            rest = [write(arg, binding + 1) for arg in args[1:]]
            return f" {node.op} ".join([write(args[0], binding), *rest])
        case "neg":
            return f"-{write(args[0], binding)}"
        case "^":
            return f"{write(args[0], _ATOM)}^{node.value}"
        case "compare":
            return f"{write(args[0])} {node.value} {write(args[1])}"
        case "and" | "or":
            return f" {node.op} ".join(write(arg, binding) for arg in args)
        case "not":
            return f"not {write(args[0], binding)}"
    return f"{node.op}({', '.join(map(write, args))})"

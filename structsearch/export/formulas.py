"""Every function that a model applies, written once as a formula in x, for each writer to translate.

A formula uses only what every runtime has in float64: x, numbers, + - * /, and abs, exp, log, max, min, sign and tanh.
"""

import re
from collections.abc import Callable

from structsearch.network.activations import EXP_LIMIT

ACTIVATION_FORMULAS = {
    "tanh": "tanh(x)",
    "logistic": "0.5 + 0.5 * tanh(0.5 * x)",
    "relu": "max(x, 0)",
    "linear-quadratic": "0.1 * x + 0.9 * min(max(x, -2), 2) * (1 - min(abs(x), 2) / 4)",
    "linear": "x",
    "exp": f"exp(min(x, {EXP_LIMIT:g}))",
    "square": "x * x",
}

FEATURE_FORMULAS = {
    "linear": "x",
    "log": "sign(x) * log(1 + abs(x))",
    "ramp": "min(max(x, 0), 1)",
    "level": "max(1 - abs(x), 0)",  # category codes are integers
    "gap": "0 * x",
}

FEATURE_DESCRIPTIONS = {
    "linear": "Scaled values",
    "log": "Values with their long tails compressed",
    "ramp": "Piecewise-linear features, each over a part of an input's range",
    "level": "Indicators, each of the category whose code is its center",
    "gap": "Indicators of missing values",
}

_TOKEN_PATTERN = re.compile(r"(?P<word>[a-z]+)|(?P<number>\d+\.?\d*)|[*/]")


def build_clip_formula(argument: str, low: float | None, high: float | None) -> str:
    """Return `argument` clipped by max and min; a limit of None is omitted."""
    argument = argument if low is None else f"max({argument}, {float(low)!r})"
    return argument if high is None else f"min({argument}, {float(high)!r})"


def translate_formula(
    formula: str,
    argument: str = "x",
    translate_function: Callable[[str], str] = str,
    translate_number: Callable[[str], str] = str,
    translate_operator: Callable[[str], str] = str,
) -> str:
    """Substitute `argument` for x, and translate the function names, the numbers, and the operators * and /."""

    def translate_token(token: re.Match[str]) -> str:
        if token["word"]:
            return argument if token[0] == "x" else translate_function(token[0])
        return translate_number(token[0]) if token["number"] else translate_operator(token[0])

    return _TOKEN_PATTERN.sub(translate_token, formula)

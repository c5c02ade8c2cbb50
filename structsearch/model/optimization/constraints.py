"""Parses the numbers, ranges and linear constraints given to `optimize`. No text is evaluated as code.

    constraint = sum ("<=" | ">=" | "=" | "==" | "<" | ">") sum, or a chain such as 1 <= a + b <= 5
    sum        = product (("+" | "-") product)*
    product    = factor (("*" | "/")? factor)*
    factor     = ("+" | "-") factor | number | name | "(" sum ")"

A name is the longest input name that matches, so it may contain spaces and operators. It may also be quoted.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from structsearch.array_types import FloatArray
from structsearch.data.schema import Column
from structsearch.errors import InputError, make_unknown_name_error

MAX_DEPTH = 50
NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
OPERATOR = re.compile(r"<=|>=|==|[-+*/()<>=≤≥]")
QUOTED_NAME = re.compile(r"""(["'`])(.+?)\1""")
WORD = re.compile(r"\w+")
COMPARISON_BOUNDS = {  # of (left side − right side)
    **dict.fromkeys(("<=", "<", "≤"), (-math.inf, 0.0)),
    **dict.fromkeys((">=", ">", "≥"), (0.0, math.inf)),
    **dict.fromkeys(("=", "=="), (0.0, 0.0)),
}


@dataclass(frozen=True, eq=False)
class UserConstraint:
    """low ≤ coefficients · inputs ≤ high."""

    text: str
    coefficients: FloatArray
    low: float
    high: float


def parse_number(name: str, value: Any) -> float:
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    if math.isnan(number):
        raise InputError(f"'{name}' takes a number; not {value!r}.")
    return number


def split_range(name: str, bound: Any) -> tuple[Any, Any]:
    if bound is not None and not (isinstance(bound, list | tuple | np.ndarray) and len(bound) == 2):
        raise InputError(f"The bounds of '{name}' are a low and a high value; not {bound!r}.")
    return (None, None) if bound is None else (bound[0], bound[1])


def parse_range(name: str, bound: Any) -> tuple[float, float]:
    """An end that is None is infinite."""
    low, high = split_range(name, bound)
    return -math.inf if low is None else parse_number(name, low), math.inf if high is None else parse_number(name, high)


def parse_constraint(text: str, columns: Sequence[Column]) -> list[UserConstraint]:
    """Return one constraint for each comparison in `text`."""
    if not isinstance(text, str):
        raise InputError(f'A constraint is text, such as "a + 2*b <= 5"; not {text!r}.')
    with np.errstate(all="ignore"):  # overflow is reported as a coefficient that is not finite
        return _Parser(text, columns).parse_comparisons()


class _Parser:
    """Recursive descent. An expression is an array: a coefficient for each input, then the constant."""

    def __init__(self, text: str, columns: Sequence[Column]) -> None:
        self.text, self.columns = text, columns
        self.remainder = text.strip()

    def parse_comparisons(self) -> list[UserConstraint]:
        left, constraints = self._parse_sum(0), []
        while operator := self._accept_operator(*COMPARISON_BOUNDS):
            right = self._parse_sum(0)
            difference, (low, high) = left - right, COMPARISON_BOUNDS[operator]
            if not np.isfinite(difference).all():
                raise self._create_error("a coefficient is not finite")
            if not difference[:-1].any():
                raise self._create_error("it does not depend on any input")
            constraints.append(UserConstraint(self.text, difference[:-1], low - difference[-1], high - difference[-1]))
            left = right
        if self.remainder or not constraints:
            raise self._create_syntax_error("<=, >= or =")
        return constraints

    def _parse_sum(self, depth: int) -> FloatArray:
        total = self._parse_product(depth)
        while operator := self._accept_operator("+", "-"):
            total = total + (1 if operator == "+" else -1) * self._parse_product(depth)
        return total

    def _parse_product(self, depth: int) -> FloatArray:
        product = self._parse_factor(depth)
        while (operator := self._accept_operator("*", "/")) or self._is_implicit_product(product):
            factor = self._parse_factor(depth)
            if factor[:-1].any() and (operator == "/" or product[:-1].any()):
                raise self._create_error("it is not linear in the inputs. Write a/b <= 2 as a <= 2*b")
            if operator == "/":
                product = product / factor[-1]
            else:
                product = factor * product[-1] if factor[:-1].any() else product * factor[-1]
        return product

    def _is_implicit_product(self, product: FloatArray) -> bool:
        """A constant may precede a name or a parenthesis, as in 2b."""
        return not product[:-1].any() and (self.remainder.startswith("(") or bool(self._match_name()))

    def _parse_factor(self, depth: int) -> FloatArray:
        if depth > MAX_DEPTH:
            raise self._create_error(f"it is nested more than {MAX_DEPTH} levels deep")
        expression = np.zeros(len(self.columns) + 1)
        name, number = self._match_name(), NUMBER.match(self.remainder)
        if number and len(number[0]) >= len(name):
            expression[-1] = float(self._consume_text(number[0]))
        elif name:
            expression[self._get_input_index(self._consume_text(name))] = 1
        elif quoted := QUOTED_NAME.match(self.remainder):
            expression[self._get_input_index(self._consume_text(quoted[0])[1:-1])] = 1
        elif sign := self._accept_operator("+", "-"):
            return (1 if sign == "+" else -1) * self._parse_factor(depth + 1)
        elif self._accept_operator("("):
            inner = self._parse_sum(depth + 1)
            if not self._accept_operator(")"):
                raise self._create_syntax_error(")")
            return inner
        elif word := WORD.match(self.remainder):
            raise make_unknown_name_error("input", word[0], [column.name for column in self.columns], "this model")
        else:
            raise self._create_syntax_error("a number or an input")
        return expression

    def _match_name(self) -> str:
        names = (column.name for column in self.columns if self.remainder.startswith(column.name))
        return max((name for name in names if not WORD.match(self.remainder, len(name))), key=len, default="")

    def _get_input_index(self, name: str) -> int:
        names = [column.name for column in self.columns]
        if name not in names:
            raise make_unknown_name_error("input", name, names, "this model")
        if self.columns[names.index(name)].categories:
            raise self._create_error(f"'{name}' holds categories. Use --bound to restrict it")
        return names.index(name)

    def _accept_operator(self, *operators: str) -> str:
        match = OPERATOR.match(self.remainder)
        return self._consume_text(match[0]) if match and match[0] in operators else ""

    def _consume_text(self, token: str) -> str:
        self.remainder = self.remainder[len(token) :].lstrip()
        return token

    def _create_syntax_error(self, expected: str) -> InputError:
        position = f"before '{self.remainder}'" if self.remainder else "at its end"
        return self._create_error(f"expected {expected} {position}")

    def _create_error(self, reason: str) -> InputError:
        return InputError(f"Cannot use the constraint '{self.text}': {reason}.")

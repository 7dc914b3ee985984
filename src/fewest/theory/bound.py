"""What every result returns, the checks of its arguments, and its inverse in n."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, Literal, ParamSpec

from fewest._checks import chance, flag, real_number, whole_number

type Kind = Literal["guarantee", "rate"]
type Quantity = Literal["excess", "gap"]
Arguments = ParamSpec("Arguments")

_MOST_ROWS = 10**18
NAMES = {"excess": "the excess risk", "gap": "the true risk less the training risk"}
INDEPENDENT = "The rows are independent draws from one distribution."


@dataclass(frozen=True, eq=False)
class Bound:
    """A "guarantee" is true under its `assumptions`. A "rate" has its unknown constants set to 1.

    `statement` says what `value` is, and `failure` is the chance, over the draw of the rows, that it is
    wrong.
    """

    value: float
    kind: Kind
    statement: str
    assumptions: tuple[str, ...]
    source: str
    failure: float = 0.0

    def __float__(self) -> float:
        return float(self.value)

    def __str__(self) -> str:
        odds = f", with probability at least {1 - self.failure:.10g}" * (self.failure > 0)
        caveat = " Its constants are unknown, so it shows only how the quantity scales." * (
            self.kind == "rate"
        )
        lines = [
            f"{self.value:.6g} is {self.statement}{odds}.",
            f"A {self.kind} ({self.source}).{caveat} It assumes:",
        ]
        items = (
            textwrap.fill(one, 100, initial_indent="  - ", subsequent_indent="    ")
            for one in self.assumptions
        )
        return "\n".join([*(textwrap.fill(line, 100) for line in lines), *items])


class ConditionError(ValueError):
    """A result's side condition does not hold. `too_many` says that it is an upper limit on n."""

    def __init__(self, message: str, too_many: bool = False) -> None:
        super().__init__(message)
        self.too_many = too_many


def _quantity(name: str, value: Any) -> str:
    if not isinstance(value, str) or value not in NAMES:
        raise ValueError(f"{name} must be 'excess' or 'gap', got {value!r}.")
    return value


def count(name: str, value: Any, least: int = 1) -> int:
    # People write a million rows as 1e6.
    return whole_number(name, int(value) if isinstance(value, float) and value.is_integer() else value, least)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "n": partial(count, least=2),
    **dict.fromkeys(("p", "k", "size", "true_size", "n_iter"), count),
    **dict.fromkeys(("gradient", "tolerance", "convexity_failure"), real_number),
    "delta": chance,
    "expected": flag,
    "of": _quantity,
}


def checked[**Arguments](result: Callable[Arguments, Bound]) -> Callable[Arguments, Bound]:
    """Check a result's arguments by their names. Those not listed above are positive numbers."""
    signature, positive = inspect.signature(result), partial(real_number, positive=True)

    @wraps(result)
    def wrapper(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Bound:
        given = signature.bind(*arguments, **keywords).arguments
        for name, value in given.items():
            if value is not None or signature.parameters[name].default is not None:
                given[name] = _CHECKS.get(name, positive)(name, value)
        for small, large in (("k", "p"), ("convexity", "smoothness")):
            if small in given and large in given and given[small] > given[large]:
                raise ValueError(f"{small} must be at most {large}, but {given[small]:g} > {given[large]:g}.")
        if given.get("convexity_failure", 0) >= 1:
            raise ValueError("convexity_failure is a probability, and must be below 1.")
        bound = result(**given)  # type: ignore[call-arg]
        if bound.failure >= 1:
            raise ConditionError("delta and convexity_failure must sum to less than 1.")
        return bound

    return wrapper


def needed(name: str, value: float | None, purpose: str) -> float:
    if value is None:
        raise ValueError(f"{purpose} needs {name}.")
    return value


def require_rows(n: int, least: float, source: str) -> None:
    if n < least:
        raise ConditionError(f"{source} needs n of at least {-(-least // 1):,.0f} here, but n is {n:,}.")


def convex(order: str, convexity: float, failure: float = 0.0) -> str:
    odds = f", except with probability {failure:g}" if failure else ""
    return (
        f"The training risk is {convexity:g}-strongly convex between models that differ in up to {order} "
        f"features{odds}."
    )


def rows_needed(result: Callable[..., Bound], target: float, **arguments: Any) -> Bound:
    """The least n at which `result(n=n, **arguments)` is at most `target`, and its side conditions hold."""
    target = real_number("target", target, positive=True)
    if "n" in arguments or "n" not in inspect.signature(result).parameters:
        raise ValueError("rows_needed takes a result that depends on n, and all its arguments but n.")

    def enough(n: int) -> bool:
        try:
            return result(n=n, **arguments).value <= target
        except ConditionError as error:
            return error.too_many

    # Rates with a factor log n rise before they fall, so the search starts beyond their peak.
    low, high = 1, 16
    while not enough(high):
        low, high = high, 2 * high
        if high > _MOST_ROWS:
            least = result(n=high, **arguments).value
            raise ConditionError(
                f"No number of rows reaches {target:g}. The bound levels off near {least:.3g}."
            )
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    try:
        bound = result(n=high, **arguments)
    except ConditionError as error:
        raise ConditionError(f"The target is out of reach within the side conditions. {error}") from None
    return replace(
        bound, value=high, statement=f"the number of rows from which {target:g} is {bound.statement}"
    )

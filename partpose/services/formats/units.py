"""Units of length. They are never guessed: a wrong guess gives wrong poses in silence."""

from partpose.services.errors import InputError

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "inch": 25.4}
FARTHEST_MM = 1e12  # past any map grid: a larger number is a marker for "nothing", or damage


def millimetres_per(units: str | None, what: str) -> float:
    """The length of the declared unit. `what` names the numbers that need it, for the error."""
    choices = ", ".join(MM_PER_UNIT)
    if not units:
        raise InputError(f"The units of {what} are not stated. Set `units` to one of {choices}.")
    if units not in MM_PER_UNIT:
        raise InputError(f"Unknown units {units!r}. Set `units` to one of {choices}.")
    return MM_PER_UNIT[units]

"""The functions that explain a change in time, from the profiles of its cells."""

from typing import NamedTuple

from jumpswitch.analysis.profiles import CaseProfile, ProfiledCells
from jumpswitch.analysis.testbed import Testbed

FUNCTION_LIMIT = 3
MIN_SHARE = 0.05
"""Of the largest function's change. A smaller one would distract from the cause."""


class Cause(NamedTuple):
    """A function's change in self cycles per operation, and the half-width of its interval."""

    function: str
    cycles: float
    half_width: float


def find_causes(testbed: Testbed, before: ProfiledCells, after: ProfiledCells) -> list[Cause]:
    """Return the largest changes whose intervals exclude zero, or none without profiles."""
    if not before.keys() & after.keys():
        return []
    case = CaseProfile("", "", testbed, {"before": before, "after": after})
    ranking = case.summarise_functions(["before", "after"])
    changes = ranking.estimate_rows().loc[ranking.sort_rows()]
    sizes = changes["value"].abs()
    is_relevant = (sizes > changes["half_width"]) & (sizes >= MIN_SHARE * sizes.max())
    return [Cause(*row) for row in changes[is_relevant].head(FUNCTION_LIMIT).itertuples()]

"""The interface of a study."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jumpswitch.analysis.claims import ClaimSet
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render.plot import Plot
from jumpswitch.render.table import Table
from jumpswitch.store import Run


class Section(NamedTuple):
    """A section of the report. Studies that declare the same one share it."""

    name: str
    """The HTML anchor, and the stem of its files in tables/."""
    title: str
    position: int
    """Sections are in ascending order. The generic ones have positions from 100 up."""
    is_collapsed: bool = False
    """Whether the page shows only the title of each table after the first, until it is clicked."""


def _build_nothing(*arguments: object) -> tuple[()]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Study:
    """What a study adds to the report and the terminal.

    Its functions are called for every run, and return nothing if the run lacks their samples.
    """

    section: Section
    build_tables: Callable[[Testbed, Run], Iterable[Table]] = _build_nothing
    """Return the tables of `section` for one testbed. The terminal prints them too."""
    build_plots: Callable[[Sequence[Testbed]], Iterable[Plot]] = _build_nothing
    figure_stems: tuple[str, ...] = ()
    """The stem of every plot that `build_plots` can return, in the report's order."""
    figure_note: str = ""
    """A sentence above the report's figures, if any numbered one is this study's."""
    list_drawn_sweeps: Callable[[Testbed], Iterable[str]] = _build_nothing
    """Return the swept parameters that `build_plots` draws, which need no generic curves."""
    build_headlines: Callable[[Testbed], Iterable[str]] = _build_nothing
    """Return the main results as sentences, which replace the generic ones in the summary."""
    build_terminal_notes: Callable[[Testbed], Iterable[str]] = _build_nothing
    """Return sentences that the terminal prints after the tables."""
    load_claims: Callable[[], ClaimSet[Any]] | None = None
    """Return the claims of a paper. `section` begins with the table of their verdicts."""
    leading_configs: tuple[str, ...] = ()
    """Configurations that precede all others in tables and figures, in order."""
    trailing_configs: tuple[str, ...] = ()
    """Configurations that follow all others, in order."""
    exclusive_baselines: tuple[str, ...] = ()
    """Baselines that the study presents itself, and that the bar charts by suite omit."""

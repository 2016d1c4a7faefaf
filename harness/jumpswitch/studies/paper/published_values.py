"""Mark the values that the paper's text states on its figures."""

import textwrap
from collections.abc import Callable, Sequence

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.font_manager import FontProperties

from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render.plot import BLACK
from jumpswitch.studies.paper.claims import PaperClaim

CAPTION = " A numbered circle is a value that the paper's text states."

type ClaimLister = Callable[[int, Testbed], Sequence[PaperClaim]]
"""Return the claims to mark, given a figure's number and a testbed."""

_CHARACTERS_PER_INCH = 14


class ClaimMarker:
    """Draws a numbered circle for each claim in one figure, and then the key to the numbers."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def draw_mark(self, axes: Axes, claim: PaperClaim, x: float, y: float) -> None:
        number = self._numbers.setdefault(claim.text, len(self._numbers) + 1)
        circle = {"boxstyle": "circle,pad=0.15", "fc": "white", "ec": BLACK, "lw": 0.9}
        axes.text(x, y, str(number), size=7, ha="center", va="center", bbox=circle, zorder=5)
        axes.update_datalim([(x, y)])
        axes.autoscale_view(scalex=False)

    def draw_key(self, figure: Figure) -> None:
        """Write the key as the title of the figure's legend, or as a legend if it has none."""
        if not self._numbers:
            return
        # No-break spaces keep a line from ending inside an item.
        items = (f"({n}) {text}.".replace(" ", "\xa0") for text, n in self._numbers.items())
        key = textwrap.fill(
            f"The paper states: {'  '.join(items)}",
            int(_CHARACTERS_PER_INCH * figure.get_figwidth()),
            break_long_words=False,
            break_on_hyphens=False,
        )
        legends = figure.legends or [figure.legend([], [], loc="outside lower center")]
        legends[0].set_title(key, FontProperties(size=9))

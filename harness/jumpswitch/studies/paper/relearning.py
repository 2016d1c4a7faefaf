"""Figure 9: throughput and patched sites while the traffic changes and the kernel relearns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import EngFormatter

from jumpswitch.analysis import intervals, names
from jumpswitch.analysis.pairing import CELL_COLUMNS, SAMPLE_GROUP_COLUMNS
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render.plot import BLUE, GREY, VERMILION, Plot
from jumpswitch.render.table import make_printable
from jumpswitch.studies.paper.claims import PaperClaim
from jumpswitch.studies.paper.published_values import CAPTION, ClaimLister, ClaimMarker

FIGURE_NUMBER = 9
_PHASE_NAMES = ("IPv6", "IPv4, stale targets", "IPv4, relearned")
_STALE_PHASE, _RELEARNED_PHASE = 1, 2


@dataclass(frozen=True, eq=False)
class TimeSeries:
    """The time series of all repetitions of one sample group."""

    workload: str
    params: str
    config: str
    rows: pd.DataFrame

    def summarise_steps(self, column: str) -> pd.DataFrame:
        """Return each step's `time`, `phase`, and mean of `throughput` or `patched_sites`."""
        steps = self.rows.groupby("step").agg(time=("time", "mean"), phase=("phase", "first"))
        return intervals.summarise_groups(self.rows, ["step"], column).join(steps, on="step")

    def compute_log_gains(self) -> pd.Series:
        """Return each repetition's log ratio of the throughput after relearning to that before."""
        before, after = map(self._compute_steady_throughput, (_STALE_PHASE, _RELEARNED_PHASE))
        return pd.Series(np.log(after / before)).dropna()

    def compute_repatched_shares(self, seconds: float) -> pd.Series:
        """Return each repetition's patched sites `seconds` into relearning, over those before."""
        stale = self._select_phase(_STALE_PHASE)
        before = stale.groupby("repetition")[["time", "patched_sites"]].last()
        after = self._select_phase(_RELEARNED_PHASE)
        elapsed = after["time"] - after["repetition"].map(before["time"])
        # Round, because a sample is taken shortly after its timer tick.
        patched = after[elapsed.round(1) <= seconds].groupby("repetition")["patched_sites"].last()
        return (patched / before["patched_sites"].replace(0, np.nan)).dropna()

    def locate_claim(self, claim: PaperClaim) -> tuple[float, float]:
        """Return the time and the value of the point on the curves if `claim` held exactly."""
        stale, fraction = self._select_phase(_STALE_PHASE), claim.published_value / 100
        if claim.measure == "repatched":
            before = stale.groupby("repetition")[["time", "patched_sites"]].last().mean()
            return before["time"] + claim.x, fraction * before["patched_sites"]
        time = float(self._select_phase(_RELEARNED_PHASE)["time"].quantile(0.75))
        return time, (1 + fraction) * self._compute_steady_throughput(_STALE_PHASE).mean()

    def _select_phase(self, phase: int) -> pd.DataFrame:
        return self.rows[self.rows["phase"] == phase]

    def _compute_steady_throughput(self, phase: int) -> pd.Series:
        """Return the throughput in the second half of `phase`, which excludes the transient."""
        rows = self._select_phase(phase)
        second_half = rows[rows["step"] >= rows.groupby("repetition")["step"].transform("median")]
        totals = second_half.groupby("repetition")[["ops", "seconds"]].sum().replace(0, np.nan)
        return totals["ops"] / totals["seconds"]


def list_time_series(testbed: Testbed) -> list[TimeSeries]:
    rows = testbed.time_series
    if not {"phase", "patched_sites"} <= set(rows.columns):
        return []
    rows = rows.dropna(subset="phase")
    rows = rows.assign(
        step=rows.groupby(CELL_COLUMNS).cumcount(),
        throughput=rows["ops"] / rows["seconds"].replace(0, np.nan),
    )
    return [
        TimeSeries(str(workload), str(params), str(config), group)
        for (workload, params, config), group in rows.groupby(SAMPLE_GROUP_COLUMNS)
    ]


def build_plots(testbeds: Sequence[Testbed], list_claims: ClaimLister) -> Iterator[Plot]:
    results = [(testbed, series) for testbed in testbeds for series in list_time_series(testbed)]
    if results:
        has_marks = any(list_claims(FIGURE_NUMBER, testbed) for testbed in testbeds)
        yield Plot(
            FIGURE_NUMBER,
            "Relearning when traffic moves from IPv6 to IPv4",
            "Means over the repetitions, with 95% confidence bands. Throughput is operations over "
            "the time charged to the workload, and its axis does not start at zero."
            + CAPTION
            * has_marks,
            (9, 0.4 + 4.6 * len(results)),
            partial(_draw_figure, results, list_claims),
        )


def _draw_figure(
    results: Sequence[tuple[Testbed, TimeSeries]], list_claims: ClaimLister, figure: Figure
) -> None:
    claim_marker = ClaimMarker()
    axes_pairs = figure.subplots(2 * len(results), sharex=True).reshape(-1, 2)
    for (top, bottom), (testbed, series) in zip(axes_pairs, results, strict=True):
        case = names.format_case(series.workload, series.params)
        label = testbed.get_label(series.config)
        top.set_title(make_printable(f"{case} on {label}, {testbed.title}"), pad=20)
        top.set_ylabel("operations a second")
        top.yaxis.set_major_formatter(EngFormatter())
        _draw_curve(top, series.summarise_steps("throughput"), BLUE)
        patched_sites = series.summarise_steps("patched_sites")
        _draw_curve(bottom, patched_sites, VERMILION)
        for claim in list_claims(FIGURE_NUMBER, testbed):
            if (case, series.config) == (claim.workloads[0], claim.config):
                axes = bottom if claim.measure == "repatched" else top
                claim_marker.draw_mark(axes, claim, *series.locate_claim(claim))
        bottom.set(ylabel="patched sites", ylim=(0, None))

        start, phase_ends = 0.0, patched_sites.groupby("phase")["time"].max()
        transform = top.get_xaxis_transform()
        for name, end in zip(_PHASE_NAMES, phase_ends, strict=False):
            top.text((start + end) / 2, 1.02, name, transform=transform, ha="center", size=9)
            if start:
                for axes in (top, bottom):
                    axes.axvline(start, color=GREY, linewidth=0.8, linestyle="--")
            start = end
    axes_pairs[-1, 1].set(xlabel="guest time (s)", xlim=(0, None))
    claim_marker.draw_key(figure)


def _draw_curve(axes: Axes, steps: pd.DataFrame, colour: str) -> None:
    mean, margin = steps["mean"], steps["margin"]
    axes.fill_between(steps["time"], mean - margin, mean + margin, color=colour, alpha=0.2, lw=0)
    axes.plot(steps["time"], mean, color=colour, marker="o", markersize=3)

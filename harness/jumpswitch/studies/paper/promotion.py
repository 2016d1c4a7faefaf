"""Figure 10: the number of targets of the kernel's calls, and the hit rate of the slots."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle

import pandas as pd
lazy from matplotlib.figure import Figure
lazy from matplotlib.lines import Line2D

from jumpswitch.analysis import intervals, names
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render.plot import LINE_STYLES, Plot
from jumpswitch.render.table import make_printable
from jumpswitch.studies.paper import configs
from jumpswitch.studies.paper.published_values import CAPTION, ClaimLister, ClaimMarker

FIGURE_NUMBER = 10
MAX_SLOTS = 7
_TARGET_COUNT_BY_METRIC = {
    "calls_with_1_target": 1,
    **{f"calls_with_{count}_targets": count for count in range(2, MAX_SLOTS + 1)},
    "calls_with_more_targets": MAX_SLOTS + 1,
}
_SLOT_COUNT_BY_PARAMS = {"": MAX_SLOTS} | {
    f"jumpswitch.slots={count}": count for count in range(1, MAX_SLOTS + 1)
}


def compute_target_shares(testbed: Testbed) -> pd.DataFrame:
    """Return each workload's `mean` share of base's calls from sites with at most `x` targets."""
    calls = _select_baseline_rows(testbed).set_index(["workload", "repetition"])
    calls = calls.reindex(columns=list(_TARGET_COUNT_BY_METRIC))
    calls = calls.dropna().rename(columns=_TARGET_COUNT_BY_METRIC)
    shares = calls.cumsum(axis="columns").div(calls.sum(axis="columns"), axis="index")
    rows = shares.melt(var_name="x", value_name="share", ignore_index=False).reset_index()
    return intervals.summarise_groups(rows[rows["x"] <= MAX_SLOTS], ["workload", "x"], "share")


def compute_hit_rates(testbed: Testbed) -> pd.DataFrame:
    """Return each workload's `mean` share of base's retpoline calls that `x` slots remove."""
    rows = _select_application_rows(testbed)
    rows = rows[(rows["config"] == configs.OUTLINE) & rows["params"].isin(_SLOT_COUNT_BY_PARAMS)]
    rows = rows.assign(x=rows["params"].map(_SLOT_COUNT_BY_PARAMS))
    # Unswept outline supplies the point for MAX_SLOTS, unless the sweep includes that point.
    is_swept = rows["params"] != ""
    rows = rows[is_swept == is_swept.groupby([rows["workload"], rows["x"]]).transform("any")]

    baseline_calls = _select_baseline_rows(testbed).groupby("workload")["retpoline_calls"].mean()
    divisors = rows["workload"].map(baseline_calls[baseline_calls > 0])
    rows = rows.assign(hit_rate=1 - rows["retpoline_calls"] / divisors)
    return intervals.summarise_groups(
        rows.sort_values("x", kind="stable"), ["workload", "x"], "hit_rate"
    )


def _select_application_rows(testbed: Testbed) -> pd.DataFrame:
    rows = testbed.per_op.reindex(columns=testbed.per_op.columns.union(["retpoline_calls"]))
    is_application = rows["workload"].map(names.get_suite) == names.APPLICATIONS
    return rows[is_application & (rows["scope"] == "total")]


def _select_baseline_rows(testbed: Testbed) -> pd.DataFrame:
    rows = _select_application_rows(testbed)
    return rows[(rows["config"] == configs.BASE) & (rows["params"] == "")]


def build_plots(
    testbeds: Sequence[Testbed], list_claims: ClaimLister, is_reproduction: bool
) -> Iterator[Plot]:
    """Yield the figure. An experiment other than the paper's needs a sweep of the slots for it."""
    results = []
    for testbed in testbeds:
        target_shares, hit_rates = compute_target_shares(testbed), compute_hit_rates(testbed)
        has_curves = not (target_shares.empty and hit_rates.empty)
        if has_curves and (is_reproduction or hit_rates["x"].nunique() > 1):
            results.append((testbed, target_shares, hit_rates))
    if results:
        has_marks = any(list_claims(FIGURE_NUMBER, testbed) for testbed, *_ in results)
        yield Plot(
            FIGURE_NUMBER,
            "Targets per call, and hit rate by number of slots",
            "Left: base's retpolined calls, by how many targets their site had. Right: the share "
            "of those calls that +outline no longer sends through a retpoline. Whiskers are 95% "
            "confidence intervals, where a point was repeated." + CAPTION * has_marks,
            (9.5, 0.9 + 3.5 * len(results)),
            partial(_draw_figure, results, list_claims),
        )


def _draw_figure(
    results: Sequence[tuple[Testbed, pd.DataFrame, pd.DataFrame]],
    list_claims: ClaimLister,
    figure: Figure,
) -> None:
    claim_marker = ClaimMarker()
    workloads = dict.fromkeys(
        name for _, *panels in results for curves in panels for name in curves["workload"]
    )
    styles = dict(zip(workloads, cycle(LINE_STYLES)))
    axes_rows = figure.subplots(len(results), 2, sharey=True, squeeze=False)
    for (target_axes, slot_axes), (testbed, *panels) in zip(axes_rows, results, strict=True):
        target_axes.set(
            title=make_printable(testbed.title),
            xlabel="targets of the site, at most",
            ylabel="calls (%)",
        )
        slot_axes.set(xlabel="slots", ylabel="hit rate (%)")
        slot_axes.tick_params(labelleft=True)
        for axes, curves in zip((target_axes, slot_axes), panels, strict=True):
            axes.set(xticks=range(1, MAX_SLOTS + 1), xlim=(0.7, MAX_SLOTS + 0.3))
            if curves.empty:
                axes.text(0.5, 0.5, "not in this run", transform=axes.transAxes, ha="center")
            for workload, points in curves.groupby("workload", sort=False):
                colour, marker = styles[workload]
                x, y, margin = points["x"], 100 * points["mean"], 100 * points["margin"]
                axes.errorbar(x, y, margin, color=colour, marker=marker, capsize=2)
        for claim in list_claims(FIGURE_NUMBER, testbed):
            axes = slot_axes if claim.measure == "hit-rate" else target_axes
            claim_marker.draw_mark(axes, claim, claim.x, claim.published_value)
    axes_rows[0, 0].set_ylim(min(50, axes_rows[0, 0].get_ylim()[0]), 102)
    handles = [
        Line2D([], [], color=colour, marker=marker, label=make_printable(workload))
        for workload, (colour, marker) in styles.items()
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=min(len(handles), 6))
    claim_marker.draw_key(figure)

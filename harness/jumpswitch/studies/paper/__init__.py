"""The JumpSwitches paper: its claims, and its figures 6 to 11."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render.plot import Plot
from jumpswitch.studies.base import Section, Study
from jumpswitch.studies.paper import bar_charts, configs, findings, promotion, relearning
from jumpswitch.studies.speedup_entries import format_percentage


def _build_plots(testbeds: Sequence[Testbed]) -> Iterator[Plot]:
    """Yield the figures. In another experiment they have no numbers, but the same file names."""
    is_reproduction = all(map(findings.load_claims().includes_experiment, testbeds))
    list_claims = findings.list_figure_claims
    plots = [
        *bar_charts.build_plots(testbeds, is_reproduction),
        *relearning.build_plots(testbeds, list_claims),
        *promotion.build_plots(testbeds, list_claims, is_reproduction),
    ]
    for plot in plots:
        yield plot if is_reproduction else replace(plot, number=0, file_stem=plot.stem)


def _list_drawn_sweeps(testbed: Testbed) -> Iterator[str]:
    if findings.list_figure_claims(promotion.FIGURE_NUMBER, testbed):
        yield "jumpswitch.slots"


def _build_headlines(testbed: Testbed) -> Iterator[str]:
    if not findings.load_claims().applies_to(testbed):
        return
    means = testbed.geometric_means.query("params == ''")
    workload_counts = testbed.speedups.groupby(["config", "suite"])["workload"].nunique()
    for config, subject in (
        (configs.STEPS[-1], "With all of the paper's JumpSwitches"),
        (configs.UNSAFE, "With no retpolines at all"),
    ):
        speedups = ", ".join(
            f"{format_percentage(row)} on {row['suite']} "
            f"({workload_counts.loc[config, row['suite']]} workloads)"
            for row in means[means["config"] == config].to_dict("records")
        )
        if speedups:
            label = testbed.get_label(config)
            yield f"{subject} ({label}), the mean speedup over retpolines is {speedups}."


def _build_terminal_notes(testbed: Testbed) -> Iterator[str]:
    if not testbed.time_series.empty:
        yield f"The time series is drawn in the report ({testbed.kind})."


STUDY = Study(
    section=Section("claims", "Claims", 10),
    build_plots=_build_plots,
    figure_stems=tuple(f"figure{number}" for number in range(6, 12)),
    figure_note="They are numbered as in the JumpSwitches paper.",
    list_drawn_sweeps=_list_drawn_sweeps,
    build_headlines=_build_headlines,
    build_terminal_notes=_build_terminal_notes,
    load_claims=findings.load_claims,
    leading_configs=configs.STEPS,
    trailing_configs=(configs.UNSAFE, configs.RELINKED, configs.BARE, configs.BARE_INLINE),
    exclusive_baselines=(configs.BARE,),
)

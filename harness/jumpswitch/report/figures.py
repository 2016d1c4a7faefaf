"""Collect the figures of all studies, and those of the sweeps."""

from collections.abc import Sequence

from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render.plot import Plot
from jumpswitch.report import sweeps
from jumpswitch.studies import get_studies

__all__ = ["plots"]


def list_stems() -> list[str]:
    """Return the file stem of every figure that a study can have, in the report's order."""
    return [stem for study in get_studies() for stem in study.figure_stems]


def plots(testbeds: Sequence[Testbed]) -> list[Plot]:
    """Return the figures for which `testbeds` have samples. Each testbed has separate panels."""
    stems = list_stems()
    figures = [plot for study in get_studies() for plot in study.build_plots(testbeds)]
    if undeclared := [plot.stem for plot in figures if plot.stem not in stems]:
        raise ValueError(f"no study lists {', '.join(undeclared)} in its figure_stems")
    figures.sort(key=lambda plot: stems.index(plot.stem))
    return figures + sweeps.build_report_plots(testbeds)


def list_notes(figures: Sequence[Plot]) -> list[str]:
    """Return the `figure_note` of each study that has a numbered one of `figures`."""
    stems = {plot.stem for plot in figures if plot.number}
    return [
        study.figure_note
        for study in get_studies()
        if study.figure_note and stems.intersection(study.figure_stems)
    ]

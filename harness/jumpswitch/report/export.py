"""Write a run's page, figures and tables into its directory."""

import base64
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from jumpswitch import store
from jumpswitch.analysis import names, sites
from jumpswitch.analysis.cautions import cautions
from jumpswitch.analysis.testbed import Testbed, split
from jumpswitch.definitions.model_error import load_model_error
from jumpswitch.errors import LabError
from jumpswitch.render.flame_graph import render_flame_graph_assets
from jumpswitch.render.html import render_template
from jumpswitch.render.latex import LATEX_PREAMBLE, format_latex
from jumpswitch.render.markdown import format_markdown
from jumpswitch.render.plot import FORMATS
from jumpswitch.render.table import Table
from jumpswitch.report import figures, provenance, summary, sweeps
from jumpswitch.report import sites as site_tables
from jumpswitch.report.profile import page as profile_page
from jumpswitch.report.profile.ranking import NOTE as PROFILE_NOTE
from jumpswitch.report.sections import build_sections
from jumpswitch.system.files import write_atomically


def write_report_files(run: store.Run) -> Path:
    testbeds = split(run.samples, run.info)
    sections = build_sections(run, testbeds)
    plots = figures.plots(testbeds)

    # Empty content deletes a file, so that none remains from samples that the run no longer has.
    stems = [*figures.list_stems(), *_list_sweep_stems(run.directory)]
    files = {_get_figure_path(stem, format): b"" for stem in stems for format in FORMATS}
    for plot in plots:
        files |= {_get_figure_path(plot.stem, format): plot.render(format) for format in FORMATS}
    for section, tables in sections.items():
        files[f"tables/{section.name}.md"] = "\n".join(map(format_markdown, tables)).encode()
        latex = "\n".join(map(format_latex, tables))
        files[f"tables/{section.name}.tex"] = (latex and LATEX_PREAMBLE + latex).encode()

    profile_sections = profile_page.build_sections(run, testbeds)
    site_views = _build_site_views(run, testbeds)
    page = render_template(
        __package__,
        "report.html",
        info=run.info,
        testbeds=testbeds,
        summaries=[summary.build_summary(testbed, run.info) for testbed in testbeds],
        model_error=load_model_error().format_sentence(),
        cautions=[(testbed, caution) for testbed in testbeds for caution in cautions(testbed)],
        plots=[
            (plot, base64.b64encode(files[_get_figure_path(plot.stem, "svg")]).decode())
            for plot in plots
        ],
        figure_notes=figures.list_notes(plots),
        sections=sections,
        profiles=profile_sections,
        profiles_note=PROFILE_NOTE,
        flame_graph_assets=render_flame_graph_assets(),
        sites=site_views,
        sites_note=site_tables.NOTE
        if site_views
        else f"This run has no site data: {sites.get_missing_sites_reason(run)}.",
        provenance=provenance.build_tables(run.info),
    )
    try:
        _replace_files(run.directory, files, page)
    except OSError as error:
        raise LabError(f"cannot write the report in {run.directory}: {error.strerror}") from None
    return run.directory / store.REPORT


def _build_site_views(run: store.Run, testbeds: Sequence[Testbed]) -> dict[str, list[Table]]:
    if not (testbed := sites.find_recording_testbed(run, testbeds)):
        return {}
    return {
        names.format_case(case.workload, case.params): site_tables.build_tables(case, (), testbed)
        for case in sites.load_cases(run, testbed)
    }


def _list_sweep_stems(directory: Path) -> list[str]:
    stems = (path.stem for path in directory.glob("figures/*"))
    return [stem for stem in stems if re.fullmatch(rf"{sweeps.STEM_PREFIX}\d+", stem)]


def _get_figure_path(stem: str, format: str) -> str:
    return f"figures/{stem}.{format}"


def _replace_files(directory: Path, files: Mapping[str, bytes], page: str) -> None:
    """Delete the page first and write it last, so that its presence implies a complete report."""
    (directory / store.REPORT).unlink(missing_ok=True)
    for name, content in files.items():
        path = directory / name
        if content:
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        else:
            path.unlink(missing_ok=True)
    write_atomically(directory / store.REPORT, page)

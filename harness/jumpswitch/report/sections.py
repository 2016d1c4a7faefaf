"""Assemble the report's sections of tables: the studies' and the generic ones."""

from collections.abc import Iterator, Sequence

from jumpswitch.analysis.agreement import find_engine_pairs
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render.table import Table
from jumpswitch.report import agreement, cpu_profiles, tables, verdicts
from jumpswitch.store import Run
from jumpswitch.studies import get_studies
from jumpswitch.studies.base import Section, Study


def build_sections(run: Run, testbeds: Sequence[Testbed]) -> dict[Section, list[Table]]:
    """Return the tables of every section, including empty ones, in the report's order."""
    engine_pairs = find_engine_pairs(testbeds)
    pair_titles = dict.fromkeys(pair.title for pair in engine_pairs)
    generic_sections = {
        Section("speedups", "Speedups", 100): [
            table for testbed in testbeds for table in tables.speedups(testbed)
        ],
        Section("profiles", "Across CPU profiles", 110): [
            table
            for testbed in testbeds
            for table in cpu_profiles.build_tables(testbed, run.samples)
        ],
        Section("times", "Times", 120): [
            table for testbed in testbeds for table in tables.times(testbed)
        ],
        Section("counters", "Counters", 130, is_collapsed=True): [
            table for testbed in testbeds for table in tables.counters(testbed)
        ],
        # The name is the released stem of its files, whichever simulator ran.
        Section("gem5", ", ".join(pair_titles), 140): list(
            map(agreement.build_table, engine_pairs)
        ),
        Section("engines", "Engines side by side", 150): tables.engines(testbeds),
    }
    # Sections are merged by name, since two with one name would write the same files.
    by_name = {section.name: section for section in generic_sections}
    sections = dict(generic_sections)
    for study in get_studies():
        section = by_name.setdefault(study.section.name, study.section)
        sections.setdefault(section, []).extend(_build_study_tables(study, run, testbeds))
    return dict(sorted(sections.items(), key=lambda item: item[0].position))


def _build_study_tables(study: Study, run: Run, testbeds: Sequence[Testbed]) -> Iterator[Table]:
    claim_set = study.load_claims() if study.load_claims else None
    for testbed in testbeds:
        if claim_set and claim_set.applies_to(testbed):
            yield verdicts.table(testbed, [claim_set])
        yield from study.build_tables(testbed, run)

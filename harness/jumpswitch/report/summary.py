"""The summary that opens a report: what was compared, the answer, and the configurations."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from jumpswitch.analysis import names, sweeps
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.analysis.verdicts import FASTER, INCONCLUSIVE, NO_DIFFERENCE, SLOWER
from jumpswitch.render.table import MISSING, Entry, Table
from jumpswitch.report import verdicts
from jumpswitch.report.sweeps import list_generic_sweeps
from jumpswitch.store import ConfigInfo, RunInfo
from jumpswitch.studies import get_studies, sort_configs
from jumpswitch.studies.speedup_entries import (
    format_percentage,
    format_verdict_entry,
    format_verdict_legend,
)

MAX_NAMED_COUNT = 4
"""Up to this many configurations, workloads or values are named in a sentence."""

_MEAN_NOTE = "A mean is geometric, and needs every workload of its suite."
_VERDICT_PHRASES = {
    FASTER: "faster in",
    SLOWER: "slower in",
    NO_DIFFERENCE: "no different in",
    INCONCLUSIVE: "inconclusive in",
}


class Summary(NamedTuple):
    """The summary of one testbed."""

    comparison: str
    answers: list[str]
    configurations: Table


def build_summary(testbed: Testbed, info: RunInfo) -> Summary:
    headlines = [text for study in get_studies() for text in study.build_headlines(testbed)]
    answers = [
        *(headlines or _describe_speedups(testbed)),
        *verdicts.summarise_verdicts(testbed),
        *_describe_sweeps(testbed),
    ]
    return Summary(_describe_comparison(testbed), answers, _build_table(testbed, info))


def _format_names(values: Sequence[str], plural: str) -> str:
    if len(values) > MAX_NAMED_COUNT:
        return f"{len(values)} {plural}"
    return " and ".join(filter(None, [", ".join(values[:-1]), values[-1]]))


def _describe_comparison(testbed: Testbed) -> str:
    labels = [testbed.get_label(config) for config in sort_configs(testbed.configs)]
    workloads = list(testbed.samples["workload"].unique())
    return (
        f"This run {'compares' if len(labels) > 1 else 'has'} "
        f"{_format_names(labels, 'configurations')} on {_format_names(workloads, 'workloads')}. "
        f"Times are {testbed.title}."
    )


def _select_speedups(testbed: Testbed) -> pd.DataFrame:
    """Return the speedups of each configuration, without its swept cases if it has others."""
    rows = testbed.speedups
    is_unswept = rows["params"] == ""
    return rows[is_unswept | ~is_unswept.groupby(rows["config"]).transform("any")]


def _format_case(row: pd.Series) -> str:
    return names.format_case(row["workload"], row["params"])


def _describe_speedups(testbed: Testbed) -> Iterator[str]:
    rows = _select_speedups(testbed)
    rows = rows[~rows["config"].isin(list(testbed.relations.layout_controls))]
    if rows.empty:
        yield "No configuration has a result beside its baseline's, so there are no speedups."
    elif rows["config"].nunique() <= MAX_NAMED_COUNT:
        for config in sort_configs(rows["config"]):
            yield _describe_config_speedups(testbed, rows[rows["config"] == config])
    elif rows["low"].isna().all():
        yield f"No speedup has an interval. The largest is {_format_contrast(testbed, rows)}."
    else:
        for verdict, noun in ((FASTER, "gain"), (SLOWER, "loss")):
            if (matching := rows[rows["verdict"] == verdict]).empty:
                yield f"No configuration is significantly {verdict} than its baseline."
            else:
                yield f"The largest significant {noun} is {_format_contrast(testbed, matching)}."


def _format_contrast(testbed: Testbed, speedups: pd.DataFrame) -> str:
    """Describe the largest of `speedups`."""
    row = _find_largest(speedups)
    config, baseline = map(testbed.get_label, row[["config", "baseline"]])
    return (
        f"that of {config} over {baseline} in {_format_case(row)}: "
        f"a speedup of {format_percentage(row)}"
    )


def _find_largest(speedups: pd.DataFrame) -> pd.Series:
    return speedups.iloc[int(speedups["speedup"].abs().argmax())]


def _describe_config_speedups(testbed: Testbed, rows: pd.DataFrame) -> str:
    clauses = []
    for verdict, phrase in _VERDICT_PHRASES.items():
        if (matching := rows[rows["verdict"] == verdict]).empty:
            continue
        largest = _find_largest(matching)
        if len(matching) == 1:
            clauses.append(
                f"{phrase} {_format_case(largest)} (speedup {format_percentage(largest)})"
            )
        elif verdict in (FASTER, SLOWER) or matching["low"].isna().all():
            detail = (
                f"most in {_format_case(largest)}, with a speedup of {format_percentage(largest)}"
            )
            clauses.append(f"{phrase} {len(matching)} of {len(rows)} cases ({detail})")
        else:
            clauses.append(f"{phrase} {len(matching)} of {len(rows)} cases")
    config, baseline = map(testbed.get_label, rows.iloc[0][["config", "baseline"]])
    return f"Compared with {baseline}, {config} is {'; '.join(clauses)}."


def _describe_sweeps(testbed: Testbed) -> Iterator[str]:
    for sweep in list_generic_sweeps(testbed):
        settings = _format_names(list(sweep.points["setting"].unique()), "values")
        opening = f"{sweep.parameter} is swept over {settings}."
        rows = sweeps.compute_speedups_over_first_point(testbed, sweep)
        if has_intervals := rows["low"].notna().any():
            rows = rows[rows["verdict"].isin([FASTER, SLOWER])]
        if rows.empty:
            yield f"{opening} No value's time differs significantly from the first's."
            continue
        row = _find_largest(rows)
        first = sweeps.parse_params(row["base_params"])[sweep.parameter]
        yield (
            f"{opening} The largest effect is on {testbed.get_label(row['config'])} in "
            f"{_format_case(row)}: a speedup of {format_percentage(row)} over the value {first}"
            + ("." if has_intervals else ", from one repetition.")
        )


def _describe_config(config: ConfigInfo, baseline: ConfigInfo) -> str:
    """Return the description of `config`, or its differences if it inherited the baseline's."""
    is_inherited = config is not baseline and config.description == baseline.description
    if config.description and not is_inherited:
        return config.description
    if config is baseline:
        return f"Linux {config.release}, booted with {config.cmdline}"
    differences = [
        *(patch for patch in config.patches if patch not in baseline.patches),
        *(word for word in config.cmdline.split() if word not in baseline.cmdline.split()),
    ]
    if differences:
        return f"{baseline.label} with {', '.join(differences)}"
    return config.description if config.kernel == baseline.kernel else "Another build of the kernel"


def _compute_suite_speedups(testbed: Testbed) -> pd.DataFrame:
    """Return the suites' geometric means and, if they are few, the workloads' speedups."""
    speedups, means = (
        rows[rows["params"] == ""] for rows in (testbed.speedups, testbed.geometric_means)
    )
    workload_counts = speedups.groupby(["suite", "baseline"])["workload"].transform("nunique")
    singles = speedups[(workload_counts == 1) | (speedups["workload"].nunique() <= MAX_NAMED_COUNT)]
    return pd.concat(
        [singles.assign(column=singles["workload"]), means.assign(column=means["suite"] + " mean")]
    )


def _build_table(testbed: Testbed, info: RunInfo) -> Table:
    configs = {config.name: config for config in info.configurations}
    entries = {
        (row["config"], row["column"]): format_verdict_entry(row)
        for row in _compute_suite_speedups(testbed).to_dict("records")
    }
    columns = list(dict.fromkeys(column for _, column in entries))
    rows = []
    for name in sort_configs(testbed.configs):
        baseline = testbed.get_baseline(name)
        rows.append(
            [
                Entry(testbed.get_label(name)),
                Entry(_describe_config(configs[name], configs.get(baseline, configs[name]))),
                Entry("" if baseline == name else testbed.get_label(baseline)),
                *(entries.get((name, column), MISSING) for column in columns),
            ]
        )
    note = f"{format_verdict_legend(testbed)} {_MEAN_NOTE}" if columns else ""
    header = ["configuration", "description", "baseline", *columns]
    title = f"Configurations and speedups, {testbed.title}" if columns else "Configurations"
    return Table(title, header, rows, note, key_column_count=3, prose_columns=[1])

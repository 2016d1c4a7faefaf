"""Print a run's profiles, for `jumpswitch profile`."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from jumpswitch.analysis import profiles
from jumpswitch.analysis.profiles import CaseProfile
from jumpswitch.analysis.source_profiles import SourceProfile
from jumpswitch.definitions.schema import format_unknown_name
from jumpswitch.errors import LabError
from jumpswitch.profiling.cell_profile import METRICS
from jumpswitch.render.table import Table
from jumpswitch.render.terminal import print_table
from jumpswitch.report.profile import annotation, export, ranking
from jumpswitch.report.terminal import resolve_selection
from jumpswitch.store import Run

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ProfileView:
    """The options of `jumpswitch profile` that select what it shows."""

    metric: str = "cycles"
    order: str = "self"
    top: int | None = None
    by_line: bool = False
    annotated_function: str | None = None

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise LabError(format_unknown_name("metric", self.metric, METRICS))


class Selection(NamedTuple):
    case: CaseProfile
    configs: list[str]


class _Output(NamedTuple):
    table: Table
    record: dict[str, object]


def select_cases(run: Run, workloads: Sequence[str], configs: Sequence[str]) -> list[Selection]:
    """Return the cases that have all of `configs`. The default is each one's, baseline first."""
    workloads, configs = resolve_selection(run, workloads, configs)
    if not (cases := profiles.load_profiles(run)):
        raise LabError(
            f"{run.directory} has no profile: {profiles.get_missing_profile_reason(run)}"
        )
    selected = [
        Selection(case, configs or case.list_configs())
        for case in cases
        if case.workload in (workloads or [case.workload]) and case.cells.keys() >= set(configs)
    ]
    if not selected:
        names = ", ".join([*workloads, *configs])
        raise LabError(f"{run.directory} has no profile of {names} together")
    return selected


def _warn_of_missing_binaries(source: SourceProfile) -> None:
    if names := source.missing_binaries:
        logger.warning(
            "There are no source lines for %s: not in the cache. Building the same kernel or "
            "running the same workload again restores them",
            ", ".join(names),
        )


def _rank_functions(case: CaseProfile, configs: Sequence[str], view: ProfileView) -> _Output:
    functions = case.summarise_functions(configs, view.metric)
    title = ranking.describe_subject(case, configs, view.metric)
    rows = ranking.serialise_rows(functions, view.top, view.order, lambda name: {"function": name})
    return _Output(
        ranking.build_table(title, functions, view.top or ranking.DEFAULT_ROW_LIMIT, view.order),
        {"total": functions.compute_means().sum().to_dict(), "functions": rows},
    )


def _rank_lines(case: CaseProfile, configs: Sequence[str], view: ProfileView) -> _Output:
    source = SourceProfile(case, configs, view.metric)
    _warn_of_missing_binaries(source)
    costs, lines = source.summarise_lines()

    def format_row(index: int) -> str:
        function, line = lines[index]
        if not line:
            return function
        text = f"{line.mark}{source.get_text(line).strip()}"
        return f"{function}  {line.file}:{line.number}  {text}"

    def describe_row(index: int) -> dict[str, object]:
        function, line = lines[index]
        file, number, mark = line or (None, None, None)
        return {"function": function, "file": file, "line": number, "mark": mark or None}

    title, limit = ranking.describe_subject(case, configs, view.metric), view.top
    return _Output(
        ranking.build_table(
            title, costs, limit or ranking.DEFAULT_ROW_LIMIT, view.order, "line", format_row
        ),
        {
            "total": costs.compute_means().sum().to_dict(),
            "lines": ranking.serialise_rows(costs, limit, view.order, describe_row),
        },
    )


def _annotate_cases(
    selections: Sequence[Selection], name: str, metric: str
) -> Iterator[tuple[Selection, _Output]]:
    """Yield each case that ran the function `name`, which may omit its binary in brackets."""
    known_names: set[str] = set()
    for case, configs in selections:
        if len(configs) > 2:
            raise LabError(
                f"--annotate takes one or two configurations; select from {', '.join(configs)} "
                "with --config"
            )
        functions = list(case.summarise_functions(configs).costs.index)
        known_names.update(functions)
        in_binaries = [function for function in functions if function.startswith(f"{name} [")]
        for function in [name] if name in functions else in_binaries:
            source = SourceProfile(case, configs, metric, function)
            _warn_of_missing_binaries(source)
            lines = annotation.annotate_function(source, function)
            title = f"{function} in {ranking.describe_subject(case, configs, metric)}"
            record: dict[str, object] = {
                "function": function,
                "lines": annotation.serialise_lines(lines, configs),
            }
            yield (
                Selection(case, configs),
                _Output(annotation.build_table(title, lines, configs), record),
            )
    if not any(known == name or known.startswith(f"{name} [") for known in known_names):
        raise LabError(
            f"among those that ran, {format_unknown_name('function', name, known_names)}. "
            "An inlined function is part of its caller"
        )


def print_profiles(
    selections: Sequence[Selection], view: ProfileView, console: Console, *, as_json: bool = False
) -> None:
    if view.annotated_function:
        outputs = _annotate_cases(selections, view.annotated_function, view.metric)
        is_change = any(len(configs) == 2 for _, configs in selections)
        note = f"{annotation.NOTE} {annotation.CHANGE_NOTE * is_change}"
    else:
        rank_rows = _rank_lines if view.by_line else _rank_functions
        outputs = ((selection, rank_rows(*selection, view)) for selection in selections)
        note = ranking.NOTE

    if as_json:
        cases = [
            {"workload": case.workload, "params": case.params, "configs": configs, **output.record}
            for (case, configs), output in outputs
        ]
        title = selections[0].case.testbed.title
        document = {"numbers": title, "metric": view.metric, "cases": cases}
        console.out(json.dumps(document, indent=2), highlight=False)
        return
    for _, output in outputs:
        print_table(output.table, console)
    console.print(Text(note, "dim"))


def export_profiles(selections: Sequence[Selection], metric: str, directory: Path) -> None:
    for case, configs in selections:
        for path in export.write_files(case, configs, metric, directory):
            logger.info("Wrote %s", path)

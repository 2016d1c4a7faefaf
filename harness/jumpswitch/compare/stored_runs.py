"""Compare two finished runs, by pairing their cells as if they were one run's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from jumpswitch import store
from jumpswitch.analysis.baselines import ConfigRelations
from jumpswitch.analysis.testbed import Testbed, split
from jumpswitch.compare.summary import ComparedKernel, ComparisonSummary
from jumpswitch.definitions.schema import format_unknown_name
from jumpswitch.engines import get_engine_specs
from jumpswitch.errors import LabError

IGNORED_SETTINGS = {"replayed_on"}
"""The engine settings that affect no sample of a testbed."""


def _is_host_dependent(testbed: Testbed) -> bool:
    spec = get_engine_specs().get(testbed.engine)
    return not spec or spec.is_host_dependent


def _get_host(testbed: Testbed) -> str:
    """Return the host on which the samples of `testbed` depend, or "" if they depend on none."""
    return str(testbed.samples["host"].iloc[0]) if _is_host_dependent(testbed) else ""


def _describe_testbed(testbed: Testbed) -> str:
    """Return the engine, CPU and host. Only testbeds with equal descriptions are comparable."""
    host = _get_host(testbed)
    return f"{testbed.engine} on {testbed.cpu}" + (host and f", host {host}")


@dataclass(frozen=True)
class _Side:
    """One of the two runs. `prefix` distinguishes its configurations from the other's."""

    run: store.Run
    prefix: str

    @cached_property
    def testbeds(self) -> dict[str, Testbed]:
        testbeds = split(self.run.samples, self.run.info)
        return {_describe_testbed(testbed): testbed for testbed in testbeds}

    @cached_property
    def kernels(self) -> dict[str, ComparedKernel]:
        return {
            config.name: ComparedKernel(self.prefix + config.name, self.run, config)
            for config in self.run.info.configurations
        }

    def find_kernel(self, name: str) -> ComparedKernel:
        labels = {kernel.config.label: kernel for kernel in self.kernels.values()}
        if kernel := (labels | self.kernels).get(name):
            return kernel
        problem = format_unknown_name("configuration", name, self.kernels)
        raise LabError(f"in {self.run.directory}, {problem}")

    def get_engine(self, testbed: Testbed) -> store.EngineInfo:
        engine = self.run.info.get_engine(testbed.engine, _get_host(testbed))
        assert engine
        settings = {key: engine.settings[key] for key in engine.settings.keys() - IGNORED_SETTINGS}
        return engine.model_copy(update={"settings": dict(sorted(settings.items()))})


def _load_side(directory: Path, prefix: str) -> _Side:
    run = store.load(directory)
    if not run.info.finished:
        raise LabError(f"{directory} is not finished; the command that started it resumes it")
    return _Side(run, prefix)


def _pair_kernels(
    before: _Side, after: _Side, names: Sequence[str]
) -> list[tuple[ComparedKernel, ComparedKernel]]:
    if len(names) > 2:
        raise LabError(f"with two runs, --config takes one or two names, not {len(names)}")
    if names:
        return [(before.find_kernel(names[0]), after.find_kernel(names[-1]))]
    pairs = [(name, name) for name in before.kernels if name in after.kernels]
    removed = [name for name in before.kernels if name not in after.kernels]
    added = [name for name in after.kernels if name not in before.kernels]
    if len(removed) == len(added) == 1:
        pairs.append((removed[0], added[0]))
    if not pairs:
        raise LabError(
            "the runs have no configuration in common; "
            f"name one of each, as in --config {removed[0]},{added[0]}"
        )
    return [(before.kernels[old], after.kernels[new]) for old, new in pairs]


def _match_testbeds(before: _Side, after: _Side) -> tuple[list[str], list[str]]:
    """Return the descriptions of the comparable testbeds, and the reason for each other one."""
    matches, problems = [], []
    for description, testbed in (before.testbeds | after.testbeds).items():
        if description not in before.testbeds or description not in after.testbeds:
            side = before if description in before.testbeds else after
            problems.append(f"only {side.run.directory} has results of {description}")
        elif difference := after.get_engine(testbed).describe_difference(
            before.get_engine(testbed)
        ):
            problems.append(f"{after.run.directory} has other settings: {difference}")
        else:
            matches.append(description)
    if not matches:
        heading = "results of unlike engines, CPUs or hosts are not comparable:"
        raise LabError("\n  ".join([heading, *(problems or ["neither run has a result"])]))
    return matches, problems


def _merge_testbeds(sides: Sequence[_Side], description: str, baselines: dict[str, str]) -> Testbed:
    parts = [(side.prefix, side.testbeds[description]) for side in sides]
    samples = pd.concat(
        [part.samples.assign(config=prefix + part.samples["config"]) for prefix, part in parts],
        ignore_index=True,
    )
    controls = {
        prefix + control: prefix + original
        for prefix, part in parts
        for control, original in part.relations.layout_controls.items()
    }
    (_, first), (_, second) = parts
    return Testbed(
        first.engine,
        first.cpu,
        _get_host(first),
        samples[~samples["workload"].isin(first.time_series["workload"])],
        ConfigRelations(baselines, controls, (), ()),
        first.includes_layout and second.includes_layout,
        first.precision or second.precision,
    )


def _select_workloads(sides: Sequence[_Side], names: Sequence[str]) -> dict[str, set[str]]:
    """Return the digests of each workload that `names` select, by default of every workload."""
    digests: dict[str, set[str]] = {}
    known_aliases: set[str] = set()
    for workload in (workload for side in sides for workload in side.run.info.workloads):
        known_aliases |= (aliases := {workload.name, workload.label, *workload.groups})
        if not names or aliases.intersection(names):
            digests.setdefault(workload.name, set()).add(workload.digest)
    if unknown := [name for name in names if name not in known_aliases]:
        raise LabError(
            f"in these runs, {format_unknown_name('workload', unknown[0], known_aliases)}"
        )
    return digests


def _list_other_differences(before: store.RunInfo, after: store.RunInfo) -> Iterator[str]:
    if before.image_digest != after.image_digest:
        yield "the guest's image"
    yield from (name for name, value in before.tools.items() if after.tools.get(name) != value)


def _list_run_cautions(sides: Sequence[_Side], testbeds: Sequence[Testbed]) -> Iterator[str]:
    before, after = (side.run.info for side in sides)
    if differences := list(_list_other_differences(before, after)):
        yield f"The runs also differ in {', '.join(differences)}."
    if any(map(_is_host_dependent, testbeds)):
        yield "The runs were not interleaved, so the intervals exclude any drift of the host."
    for side in sides:
        if failure_count := len(side.run.failures):
            yield f"{side.run.directory} lacks failed cells ({failure_count})."


def compare_runs(
    directories: Sequence[Path],
    config_names: Sequence[str],
    workload_names: Sequence[str],
    limit: float | None,
) -> ComparisonSummary:
    """Compare the second of two runs with the first. `limit` is `--fail-above`."""
    sides = before, after = _load_side(directories[0], "old/"), _load_side(directories[1], "new/")
    descriptions, omissions = _match_testbeds(before, after)
    pairs = _pair_kernels(before, after, config_names)
    baselines = {kernel.name: baseline.name for baseline, kernel in pairs}
    testbeds = [_merge_testbeds(sides, description, baselines) for description in descriptions]
    digests = _select_workloads(sides, workload_names)
    workloads = [name for name in digests if len(digests[name]) == 1]
    kernels, cautions = [kernel for pair in pairs for kernel in pair], list[str]()
    summary = ComparisonSummary(kernels, workloads, testbeds, cautions, limit)

    compared_workloads = {row.workload for row in summary.rows}
    if redefined := [name for name in digests if name not in workloads]:
        omissions.append(f"the runs have different definitions of {', '.join(redefined)}")
    if unpaired := [name for name in workloads if name not in compared_workloads]:
        omissions.append(f"a run lacks two repetitions of {', '.join(unpaired)}")
    if not summary.rows:
        raise LabError("\n  ".join(["the runs have no comparable workload:", *omissions]))
    all_kernels = [*before.kernels.values(), *after.kernels.values()]
    if not config_names and (others := [k.name for k in all_kernels if k not in kernels]):
        omissions.append(f"no configuration corresponds to {', '.join(others)}")
    cautions += (f"Not compared: {omission}." for omission in omissions)
    cautions += _list_run_cautions(sides, testbeds)
    return summary

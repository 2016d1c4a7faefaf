"""The protocol between the host and the guest's agent: the job and the report, for any engine."""

import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from jumpswitch.definitions.cell import ELAPSED_METRIC, Cell, Sample
from jumpswitch.definitions.workload import SizeKey, Workload
from jumpswitch.errors import CellError, LabError, UnsupportedError
from jumpswitch.guest import boot_parameters, kernel_log, mitigations, workload_files
from jumpswitch.kernel.binary import Kernel

OUTPUT_LINE_COUNT = 5
_MEMORY_ERROR = re.compile(
    r"No space left on device|Cannot allocate memory|memory exhausted|MemoryError|bad_alloc"
)

Event = dict[str, Any]


@dataclass(frozen=True)
class Job:
    settings: Mapping[str, str | int]
    files: Mapping[str, Path] = field(default_factory=dict)

    def write_archive(self, path: Path) -> None:
        """Write the archive that images/agent/job.c unpacks."""
        with path.open("wb") as archive:
            for key, value in self.settings.items():
                content = str(value).encode()
                archive.write(f"644 {len(content)} /run/job/{key}\n".encode() + content)
            for name, source in self.files.items():
                status = source.stat()
                archive.write(f"{status.st_mode & 0o777:o} {status.st_size} /job/{name}\n".encode())
                with source.open("rb") as file:
                    shutil.copyfileobj(file, archive)
            archive.write(b"\n")


def create_script_job(script: str, files: Mapping[str, Path]) -> Job:
    for name, source in files.items():
        guest_path = PurePosixPath(name)
        is_outside = guest_path.is_absolute() or ".." in guest_path.parts
        if is_outside or not guest_path.name or "\n" in name:
            raise LabError(f"{name!r} is not the name of a file below the script's directory")
        if not source.is_file():
            raise LabError(f"{source} is not a file")
    return Job({"script": f"{script}\n"}, files)


def format_cmdline(cell: Cell) -> str:
    """Return the boot parameters that `cell` has under every engine."""
    swept = (f"{key}={value}" for key, value in cell.boot_parameters.items())
    return " ".join([cell.config.cmdline, *swept])


def _build_environment(cell: Cell, size: SizeKey) -> dict[str, str]:
    workload, workload_size = cell.workload, cell.workload.sizes[size]
    variables = workload.env | workload_size.env | {"SEED": str(cell.repetition)}
    if tap := workload.tap:
        variables |= {
            "TAP_CALLS": " ".join(tap.calls),
            "TAP_SKIP": " ".join(tap.skip),
            "TAP_CHILD_STATUS": str(tap.child_status),
            "TAP_START": str(workload_size.batch),
        }
        if workload.count:
            variables["TAP_TO_END"] = "1"
    return variables


def create_cell_job(cell: Cell, size: SizeKey) -> Job:
    workload, workload_size = cell.workload, cell.workload.sizes[size]
    if cell.vcpus < 2 and workload.has_client:
        raise UnsupportedError(f"{workload.name} has a client, and so needs a second vCPU")
    status_files = [
        *cell.config.guest_files,
        *mitigations.list_status_files(cell.all_boot_parameters),
    ]
    variables = _build_environment(cell, size)
    restores_state = workload.restore or (workload.counts_runs and not workload.is_series)
    settings: dict[str, str | int] = {
        "expect": "\n".join(dict.fromkeys(status_files)),
        "variables": "\n".join(variables),
        **{f"variable/{name}": value for name, value in variables.items()},
        "setup": workload_files.get_setup_command(workload) + workload.setup,
        "command": workload.command,
        "client": int(workload.client),
        "parallel": int(workload.parallel),
        "plain": int(workload.counts_runs),
        "restores_state": int(restores_state),
        "truncates_output": int(not workload.errors and workload.count is None),
        "fixed_start": int(workload.fixed_start),
        "batch": workload_size.batch,
        "region": workload_size.region,
        "budget_ms": workload_size.budget_ms or 0,
        "phases": len(workload.phases),
    }
    for index, phase in enumerate(workload.phases):
        settings |= {
            f"phase/{index}/command": (phase.command or "") if index else workload.command,
            f"phase/{index}/epochs": phase.epochs[size],
            f"phase/{index}/relearn": int(phase.relearn),
        }
    return Job(settings)


@dataclass(frozen=True)
class Interval:
    """The measurements between two consecutive marks."""

    time: float | None
    """In a time series, guest seconds from the first mark to the end of the interval."""
    ops: int
    wall_ns: int
    busy_ns: tuple[int, ...]
    """The time that the scheduler charged to tasks, by CPU."""
    system_ns: int
    """The part of the total busy time that was spent in the kernel, sampled by timer ticks."""
    gauges: dict[str, int]
    elapsed_ns: int | None = None
    """By the guest's clock, if the interval is one run of a command that is not a client."""

    def get_samples(self) -> list[Sample]:
        counts = {"ops": self.ops} | self.gauges
        return [Sample("total", name, "count", count, self.time) for name, count in counts.items()]

    def get_elapsed_samples(self) -> list[Sample]:
        """Return the elapsed time, for an engine whose guest clock is accurate."""
        return (
            [Sample("total", ELAPSED_METRIC, "s", self.elapsed_ns / 1e9)] if self.elapsed_ns else []
        )


class CounterReading(NamedTuple):
    """A performance counter's increase, and the time in which it counted. Both are by CPU."""

    counts: list[int]
    enabled_ns: list[int]


type CounterReadings = Mapping[str, CounterReading]


class Usage(NamedTuple):
    """What images/agent/usage.c measured in an interval, by CPU."""

    busy_ns: list[int] | None
    """Wall time less idle time, or None if the kernel has no idle clock."""
    ipis: list[int]
    counters: CounterReadings


@dataclass(frozen=True)
class GuestReport:
    """The fields after `intervals` are empty unless the job sets `measures_usage`."""

    warmup_round_count: int
    intervals: list[Interval]
    usage: list[Usage]
    idle_counters: list[CounterReadings]
    """Samples of idle CPUs, if the job sets `polls_idle`."""
    counter_errors: dict[str, str]
    mitigations: dict[str, str]

    @property
    def ops(self) -> int:
        return sum(interval.ops for interval in self.intervals)


class ScriptResult(NamedTuple):
    status: int
    output: str


class Events:
    """The events in the complete lines of the agent's report, which may still be growing."""

    def __init__(self, report: bytes) -> None:
        lines = (line.decode(errors="replace") for line in report.split(b"\n")[:-1])
        try:
            self._events: list[Event] = [json.loads(line) for line in lines]
        except json.JSONDecodeError as error:
            raise CellError(
                f"the guest's report has a line that is not valid JSON: {error.doc[:80]!r}"
            ) from None

    def __getitem__(self, kind: str) -> list[Event]:
        return [event for event in self._events if event["event"] == kind]


def check_guest(events: Events, cell: Cell, kernel: Kernel, console: str) -> None:
    """Raise CellError if the guest's kernel, CPU count or settings differ from those of `cell`."""
    for booted in events["booted"]:
        if booted["release"] != kernel.release:
            raise CellError(f"the guest runs Linux {booted['release']}, not {kernel.release}")
        if booted["cpus"] != cell.vcpus:
            raise CellError(f"the guest's CPU count is {booted['cpus']}, not {cell.vcpus}")
        files = {file["path"]: file["text"] for file in events["file"]}
        cell.config.check_needs(files)
        boot_parameters.check_accepted(cell, kernel, console)
        cell.config.check_guest_files(files)
        mitigations.check_mitigations(cell.all_boot_parameters, files)


def _get_last_lines(output: str) -> list[str]:
    return output.strip().splitlines()[-OUTPUT_LINE_COUNT:]


def get_output_tail(events: Events, output: bytes) -> list[str]:
    """Return the last lines that were printed in the last interval."""
    offset = max((region["output_offset"] for region in events["region"]), default=0)
    return _get_last_lines(output[offset:].decode(errors="replace"))


def _check_agent(events: Events, output: str) -> None:
    for failure in events["failure"]:
        lines = [failure["message"], *_get_last_lines(output)]
        if any(map(_MEMORY_ERROR.search, lines)):
            lines.append(f"The guest's files are in its memory; {kernel_log.MEMORY_ADVICE}")
        raise CellError("\n".join(lines))


def _check_output(workload: Workload, output: str) -> None:
    for pattern in workload.errors:
        if match := re.search(pattern, output, re.MULTILINE):
            raise CellError(f"the workload reports: {' '.join(match[0].split())}")


def _parse_reported_count(pattern: str, output: str) -> int:
    counts = re.findall(pattern, output, re.MULTILINE)
    if len(counts) != 1 or not counts[0].isdecimal():
        raise CellError(
            f"the workload's output does not have one count that matches {pattern!r}; "
            f"the first matches are {counts[:3]}"
        )
    return int(counts[0])


def _count_operations(workload: Workload, events: Events, region_output: str) -> list[int]:
    ops = [interval["ops"] for interval in events["interval"]]
    if workload.count is None:
        return ops
    reported_count = _parse_reported_count(workload.count, region_output)
    if workload.tap is None:
        return [reported_count]
    # The program's count includes the warm-up, which only the tap can separate from the region.
    if (tapped_count := events["tapped"][0]["calls"]) != reported_count:
        raise CellError(
            f"the workload reports {reported_count} operations, but the tap counted {tapped_count}"
        )
    return ops


def _parse_counters(event: Event) -> CounterReadings:
    return {name: CounterReading(**reading) for name, reading in event["counters"].items()}


def parse_script_result(events: Events, output: bytes) -> ScriptResult:
    """Return a script's exit status and output, or raise CellError if the agent failed."""
    text = output.decode(errors="replace")
    _check_agent(events, text)
    return ScriptResult(events["exit"][0]["status"], text)


def parse_report(workload: Workload, events: Events, output: bytes) -> GuestReport:
    """Return a workload's intervals, or raise CellError if it failed or did no operation."""
    text = output.decode(errors="replace")
    offset = min((region["output_offset"] for region in events["region"]), default=0)
    region_output = output[offset:].decode(errors="replace")
    # The program's error message is the most informative, and the region's more than the warm-up's.
    _check_output(workload, region_output)
    _check_output(workload, text)
    _check_agent(events, text)
    for done in events["done"]:
        if taint := kernel_log.describe_taint(done["taint"]):
            raise CellError(taint)

    is_timed = workload.counts_runs and not (workload.is_series or workload.has_client)
    operations = _count_operations(workload, events, region_output)
    if not all(operations):
        raise CellError(f"{workload.name} did no operation in the measured region")
    end_times_ns = accumulate(interval["wall_ns"] for interval in events["interval"])
    intervals = [
        Interval(
            time=end_ns / 1e9 if workload.is_series else None,
            ops=ops,
            wall_ns=interval["wall_ns"],
            busy_ns=tuple(interval["busy_ns"]),
            system_ns=interval["system_ns"],
            gauges=interval["gauges"],
            elapsed_ns=interval["elapsed_ns"] if is_timed else None,
        )
        for interval, ops, end_ns in zip(events["interval"], operations, end_times_ns, strict=True)
    ]
    return GuestReport(
        warmup_round_count=len(events["round"]),
        intervals=intervals,
        usage=[
            Usage(usage["busy_ns"], usage["ipis"], _parse_counters(usage))
            for usage in events["usage"]
        ],
        idle_counters=list(map(_parse_counters, events["idle"])),
        counter_errors={error["name"]: error["message"] for error in events["counter_error"]},
        mitigations={status["name"]: status["text"] for status in events["mitigation"]},
    )

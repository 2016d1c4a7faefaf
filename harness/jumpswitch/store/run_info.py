"""The schema of run.json, and its reader."""

import json
import operator
import platform
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import Field, JsonValue

from jumpswitch.definitions.cell import Layout
from jumpswitch.definitions.schema import Definition
from jumpswitch.errors import LabError
from jumpswitch.system import host
from jumpswitch.system.process import get_cpu_count

FORMAT = 1
INFO = "run.json"


class HostInfo(Definition):
    name: str
    cpu: str
    cores: int
    system: str
    """The distribution and its kernel."""


def collect_host_info() -> HostInfo:
    name, cores = platform.node(), get_cpu_count()
    return HostInfo(name=name, cpu=host.Host().cpu, cores=cores, system=host.describe_system())


class EngineInfo(Definition):
    name: str
    cpu: str
    settings: dict[str, JsonValue]

    def describe_difference(self, expected: Self) -> str:
        """Describe the first setting that differs from `expected`, or return "" if none does."""
        actual_settings, expected_settings = (
            {"CPU": info.cpu, **info.settings} for info in (self, expected)
        )
        for key in expected_settings | actual_settings:
            if (value := actual_settings.get(key)) != expected_settings.get(key):
                return (
                    f"its {self.name} engine's {key} is {value}, not {expected_settings.get(key)}"
                )
        return ""


class WorkerInfo(HostInfo):
    """A host that ran cells for a run with a scheduler."""

    engines: tuple[EngineInfo, ...] = ()
    """The host-dependent engines, whose CPU and settings are specific to this host."""
    measured: dict[str, dict[str, int]] = Field(default_factory=dict)
    """How many of the cells in samples.csv it ran, by engine and workload."""


class ConfigInfo(Definition):
    name: str
    label: str
    description: str
    cmdline: str
    kernel: str
    """The digest of the kernel's inputs."""
    release: str
    text_bytes: int | None = Field(default=None, exclude_if=operator.not_)
    """The text size, for a kernel with link-time optimisation."""
    baseline: str | None = Field(default=None, exclude_if=operator.not_)
    """The configuration that its speedups are relative to. None in runs that predate this key."""
    layout_control_for: str | None = Field(default=None, exclude_if=operator.not_)
    """The configuration of which it is a relinked copy."""
    patches: tuple[str, ...] = ()
    """The subjects of the user's patches, or file names for diffs without one, as applied."""


class WorkloadInfo(Definition):
    name: str
    label: str
    groups: tuple[str, ...]
    digest: str


class CellInfo(Definition):
    engine: str
    config: str
    workload: str
    params: str
    repetition: int


class Skip(CellInfo):
    reason: str


class Failure(CellInfo):
    error: str
    log: str
    """The console log, relative to the run's directory."""
    console: str
    """The log's last lines."""
    host: str = Field(default="", exclude_if=operator.not_)
    """The worker's host name, in a run with a scheduler."""


class SamplesInfo(Definition):
    """What samples.csv contained when it was written."""

    rows: int
    sha256: str
    checksum: float
    """Independent of row order and number format. See `samples.compute_checksum`."""


class PrecisionInfo(Definition):
    """How repetitions were added to the planned ones."""

    half_width: float | None = None
    """`--precision`, as a fraction, or None for each suite's default."""
    engines: tuple[str, ...]
    """The engines to which it applies."""
    repetitions: dict[str, int] = Field(default_factory=dict)
    """The repetition count of each extended sample group, keyed as in `cell_order`."""


class RunInfo(Definition):
    """run.json. Configurations and workloads are in the experiment's order."""

    format: int = FORMAT
    experiment: str
    description: str = ""
    experiment_digest: str
    """Covers the list of cells, as narrowed by the command line."""
    image_digest: str
    configurations: tuple[ConfigInfo, ...]
    workloads: tuple[WorkloadInfo, ...]
    engines: tuple[EngineInfo, ...]
    host: HostInfo
    """The host that ran the command, and every cell that no worker ran."""
    workers: tuple[WorkerInfo, ...] = Field(default=(), exclude_if=operator.not_)
    tools: dict[str, str]
    started: datetime
    finished: datetime | None = None
    """The time at which every cell had been attempted."""
    cells: int
    measured: int = 0
    """How many of the cells are in samples.csv."""
    failures: tuple[Failure, ...] = ()
    skipped: tuple[Skip, ...] = Field(default=(), exclude_if=operator.not_)
    """The cells that need a feature that the machine lacks."""
    samples: SamplesInfo | None = Field(default=None, exclude_if=operator.not_)
    """None until samples.csv is written, and in runs that predate this key."""
    cell_order: tuple[str, ...] = Field(default=(), exclude_if=operator.not_)
    """Each sample group's ENGINE/WORKLOAD/CONFIG directory in cells/, in the experiment's order."""
    layout: Layout | None = Field(default=None, exclude_if=operator.not_)
    """`--layout`. None in runs that predate this key."""
    precision: PrecisionInfo | None = Field(default=None, exclude_if=operator.not_)
    """None if the number of repetitions was fixed."""

    @property
    def is_complete(self) -> bool:
        return self.measured + len(self.skipped) == self.cells

    def get_engine(self, engine: str, host: str) -> EngineInfo | None:
        """Return the description of `engine` on `host`, or None if the run has no such engine."""
        workers = (worker for worker in self.workers if worker.name == host)
        engines = [*(info for worker in workers for info in worker.engines), *self.engines]
        return next((info for info in engines if info.name == engine), None)

    def get_cpu(self, engine: str, host: str) -> str | None:
        """Return the CPU that `engine` reports on `host`, or None if the run has no such engine."""
        info = self.get_engine(engine, host)
        return info.cpu if info else None

    def format_skip_reasons(self) -> list[str]:
        """Return one sentence for each configuration, engine and reason of the skipped cells."""
        counts = Counter((skip.config, skip.engine, skip.reason) for skip in self.skipped)
        return [
            f"Skipped {count} of {config}'s cells under {engine}: {reason}."
            for (config, engine, reason), count in counts.items()
        ]


def read_info(directory: Path) -> RunInfo:
    path = directory / INFO
    if not path.is_file():
        raise LabError(f"{directory} is not a run's directory: it has no {INFO}")
    try:
        data: dict[str, Any] = json.loads(path.read_bytes())
        version = data["format"]
    except ValueError, TypeError, KeyError:
        raise LabError(f"{path} is damaged, or was not written by jumpswitch") from None
    if version != FORMAT:
        raise LabError(f"{path} has format {version}; this jumpswitch reads format {FORMAT}")
    return RunInfo.parse(data, path)

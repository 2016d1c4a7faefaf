"""The interface of an engine."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

from jumpswitch.definitions.cell import Cell, Layout, Sample
from jumpswitch.definitions.configuration import BuildSpec
from jumpswitch.kernel.binary import Kernel
from jumpswitch.store.run_info import EngineInfo


class Engine(Protocol):
    name: str
    cpu: str
    """The CPU that the samples describe: a CPU profile's name, or the host's CPU model."""
    jobs: int
    """The maximum number of cells that run concurrently."""

    def describe(self) -> Mapping[str, object]:
        """Return versions and settings for run.json. A run resumes only if they are unchanged."""

    def run(self, cell: Cell, kernel: Kernel, image: Path, directory: Path) -> list[Sample]:
        """Measure `cell` or raise CellError. Write raw output and console.log to `directory`."""


@dataclass(frozen=True)
class EngineOptions:
    """The command-line options for engines. `EngineSpec.option_names` lists those in use."""

    cpu: str | None = None
    """The name or path of a CPU profile."""
    gem5: Path | None = None
    """The gem5 binary."""
    layout: Layout = "varied"
    boot_cpu: str | None = None
    """The gem5 CPU that boots the guest."""
    replays_cpu_profiles: bool = True
    """Whether the model also estimates times on other CPU profiles, if `cpu` is None."""


@runtime_checkable
class DurationEstimator(Protocol):
    """An engine that is slow enough to report its expected duration before it starts."""

    def estimate_seconds(
        self, cells: Sequence[Cell], kernels: Mapping[str, Kernel], image: Path
    ) -> float:
        """Return the host seconds that `cells` take. `kernels` is keyed by configuration name."""


@runtime_checkable
class GroupRunner(Protocol):
    """An engine that can measure several cells in one guest, with the samples of separate ones."""

    def group_cells(self, cells: Sequence[Cell]) -> Iterable[Sequence[int]]:
        """Partition the indexes of `cells` into groups that can share a guest."""

    def run_group(
        self, cells: Sequence[Cell], kernel: Kernel, image: Path, directories: Sequence[Path]
    ) -> list[list[Sample]]:
        """Do what `Engine.run` does for each of the `cells` of one group."""


type ResultKind = Literal["measured", "simulated", "estimated"]


def _get_no_boot_parameters(builds: Sequence[BuildSpec]) -> Mapping[str, str]:
    return {}


@dataclass(frozen=True, kw_only=True)
class EngineSpec:
    """The properties of an engine. Other modules read these, and never compare engine names."""

    create: Callable[[EngineOptions], Engine]
    kind: ResultKind
    """How its times are obtained. Every table and figure is labelled with this."""
    default_repetitions: int = 3
    option_names: frozenset[str] = frozenset()
    """The fields of `EngineOptions` that it reads."""
    unsupported_sweeps: Mapping[str, str] = frozendict()
    """For each glob pattern of parameters that it cannot sweep, the reason."""
    auto_priority: int | None = None
    """`--engine auto` selects the usable engine with the lowest value, and never one with None."""
    requires_kvm: bool = False
    is_host_dependent: bool = False
    """Whether its samples depend on the host, so that those of two hosts are never pooled."""
    caches_cells: bool = False
    """Whether `compare` may reuse an earlier cell: the same inputs always give the same samples."""
    varies_layout: bool = False
    """Whether each cell averages over many layouts, unless `EngineOptions.layout` is `linked`.

    Its intervals then include layout, and a run adds repetitions to reach the default precision.
    """
    records_sites: bool = False
    """Whether it writes a sites.csv to each cell's directory."""
    records_profiles: bool = False
    """Whether it writes a profile.npz to each cell's directory."""
    get_shared_boot_parameters: Callable[[Sequence[BuildSpec]], Mapping[str, str]] = (
        _get_no_boot_parameters
    )
    """Return the parameters that make it boot the kernels of all the builds in the same way."""

    def get_unsupported_sweep_reason(self, parameter: str) -> str | None:
        sweeps = self.unsupported_sweeps.items()
        return next((reason for glob, reason in sweeps if fnmatchcase(parameter, glob)), None)


def describe_engine(engine: Engine) -> EngineInfo:
    return EngineInfo.model_validate(
        {"name": engine.name, "cpu": engine.cpu, "settings": engine.describe()}
    )

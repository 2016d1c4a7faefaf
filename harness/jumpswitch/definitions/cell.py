"""A cell is one boot: one configuration running one workload. An engine turns it into samples."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from jumpswitch.definitions.configuration import Configuration
from jumpswitch.definitions.workload import Workload

VCPUS = "vcpus"
"""The swept parameter that sets a guest's CPU count."""
DEFAULT_VCPUS, MAX_VCPUS = 2, 16
"""By default one vCPU runs the measured program, and one its load generator and the agent."""

ELAPSED_METRIC = "elapsed_seconds"
"""The metric for the duration of one run of a command without `tap` or `count`, with its sleeps."""
CONCURRENT_METRIC = "concurrent_cycles"
"""The model's metric for the cycles of all measured vCPUs except the busiest."""

Layout = Literal["varied", "linked"]
"""Whether times are averaged over layouts of the kernel's code, or are those of its one link."""


@dataclass(frozen=True)
class Cell:
    config: Configuration
    workload: Workload
    repetition: int
    """Starts at 1. It is also the random seed."""
    params: tuple[tuple[str, str], ...] = ()
    """The swept parameters. `cpu.KEY` overrides a key of the CPU profile."""

    @property
    def boot_parameters(self) -> dict[str, str]:
        return {
            key: value for key, value in self.params if key != VCPUS and not key.startswith("cpu.")
        }

    @property
    def all_boot_parameters(self) -> dict[str, str]:
        """The configuration's parameters, followed by the swept ones, which override them."""
        swept = self.boot_parameters
        return {
            key: value for key, value in self.config.parameters.items() if key not in swept
        } | swept

    @property
    def vcpus(self) -> int:
        return int(dict(self.params).get(VCPUS, DEFAULT_VCPUS))

    @property
    def scopes(self) -> list[str]:
        """The scope to which each vCPU's work is attributed."""
        return ["total", *["client" if self.workload.has_client else "total"] * (self.vcpus - 1)]


class Sample(NamedTuple):
    """The fields of a row of samples.csv that an engine provides."""

    scope: str
    metric: str
    unit: str
    value: int | float
    time: float | None = None
    cpu: str | None = None
    """The CPU profile that the value applies to, if it differs from the engine's."""


def sum_samples(samples: Iterable[Sample]) -> list[Sample]:
    """Sum the samples that differ only in their value, such as those of a command's runs."""
    sums: dict[Sample, int | float] = {}
    for sample in samples:
        key = sample._replace(value=0)
        sums[key] = sums.get(key, 0) + sample.value
    return [key._replace(value=value) for key, value in sums.items()]

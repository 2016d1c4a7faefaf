"""Compare a cell's CPU time with and without its profile, which includes naming the functions."""

import functools
from collections.abc import Iterator

from jumpswitch.bench import cells, usage
from jumpswitch.bench.ratio import Ratio
from jumpswitch.definitions.cpu_profile import DEFAULT_CPU_PROFILE, load_cpu_profile
from jumpswitch.engines.model import ModelEngine

MAX_RATIO = 1.15

CASES = (("lmbench.read", 1), ("lmbench.read", 30), ("nginx", 1), ("lmbench.exec", 1))
"""The workload, and the scale factor of its region."""


def run_comparison() -> Iterator[Ratio]:
    cpu_profile = load_cpu_profile(DEFAULT_CPU_PROFILE)
    engines = [ModelEngine(cpu_profile, cpu_profile.name, records_profile=x) for x in (True, False)]
    for workload, factor in CASES:
        with cells.prepare_cell("base", workload) as default_cell:
            prepared = default_cell.scale_region(factor)
            arguments = prepared.cell, prepared.kernel, prepared.image, prepared.directory
            engines[0].run(*arguments)  # As in a run, only the first cell reads the symbols.
            candidate, peer = usage.measure_interleaved(
                *(functools.partial(engine.run, *arguments) for engine in engines)
            )
        title = f"model with / without a profile: base, {workload}, region x{factor}"
        yield Ratio(title, "CPU s", candidate.cpu_seconds, peer.cpu_seconds, at_most=MAX_RATIO)

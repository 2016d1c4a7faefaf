"""A lab that measures what speculative-execution defences cost a Linux kernel.

`__all__` is the public API, which docs/python.md describes. Each name is imported on first use.
"""

lazy from jumpswitch import analysis, paths, program, qemu, report, sites, store, traces
lazy from jumpswitch.definitions.configuration import Configuration, load_configuration
lazy from jumpswitch.definitions.cpu_profile import CpuProfile, load_cpu_profile
lazy from jumpswitch.errors import CellError, LabError
lazy from jumpswitch.guest.image import build_image
lazy from jumpswitch.kernel.binary import Kernel
lazy from jumpswitch.runner.artifacts import build_configuration_kernel

__all__ = [
    "CellError",
    "Configuration",
    "CpuProfile",
    "Kernel",
    "LabError",
    "analysis",
    "build_configuration_kernel",
    "build_image",
    "load_configuration",
    "load_cpu_profile",
    "paths",
    "program",
    "qemu",
    "report",
    "sites",
    "store",
    "traces",
]

"""Build only the image and the kernels that a set of configurations needs."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from pathlib import Path

from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.configuration import BuildSpec, Configuration
from jumpswitch.definitions.workload import Workload, select_workloads
from jumpswitch.guest import image, workload_files
from jumpswitch.kernel.binary import Kernel
from jumpswitch.kernel.build import build_kernel
from jumpswitch.pgo import training
from jumpswitch.system import apt
from jumpswitch.system.progress import announce_if_slow


@dataclass(frozen=True)
class Artifacts:
    image: Path
    kernels: Mapping[str, Kernel]
    """Keyed by configuration name."""
    layouts: Mapping[BuildSpec, Kernel] = field(default_factory=dict)
    """The kernel of every build. The cells of one configuration may differ in their padding."""

    def get_kernel(self, cell: Cell) -> Kernel:
        return self.layouts.get(cell.config.build, self.kernels[cell.config.name])


def _build_workload_image(workloads: Iterable[Workload]) -> Path:
    unique_workloads = {workload.name: workload for workload in workloads}.values()
    package_names = [
        apt.validate_package_name(name)
        for workload in unique_workloads
        for name in workload.packages
    ]
    with announce_if_slow("Building the guest's image"):
        return image.build_image(
            [*image.BENCHMARK_PACKAGES, *package_names],
            workload_files.collect_files(unique_workloads),
        )


def _build_named_kernel(config: Configuration, name: str) -> Kernel:
    if not (pibe := config.build.pibe):
        return build_kernel(config.build, name=name)
    trainers = config.trainers or select_workloads(pibe.train)
    training_config = training.get_training_configuration(config)
    kernel = build_kernel(training_config.build, name=name and f"the training of {name}")
    image_path = _build_workload_image(trainers)
    with announce_if_slow(f"Preparing the PGO profile of {config.name}"):
        pgo_profile = training.build_pgo_profile(
            pibe, trainers, training_config, kernel, image_path
        )
    return build_kernel(config.build, pgo_profile, name=name)


def build_configuration_kernel(config: Configuration) -> Kernel:
    """Return the cached kernel of `config`. Build it, and its PGO profile, if necessary."""
    return _build_named_kernel(config, config.name)


def _build_kernels(
    configs: Sequence[Configuration], is_cancelled: threading.Event
) -> tuple[dict[str, Kernel], dict[BuildSpec, Kernel]]:
    """Return the kernels of `configs` by name and by build. They are built in order."""
    configs_by_build: dict[BuildSpec, dict[str, Configuration]] = {}
    for config in configs:
        configs_by_build.setdefault(config.build, {})[config.name] = config

    kernels: dict[str, Kernel] = {}
    layouts: dict[BuildSpec, Kernel] = {}
    for spec, sharing_configs in configs_by_build.items():
        if is_cancelled.is_set():
            break
        # Further links of a kernel have no name, and so are not logged.
        name = ", ".join(name for name in sharing_configs if name not in kernels)
        layouts[spec] = _build_named_kernel(next(iter(sharing_configs.values())), name)
        kernels = dict.fromkeys(sharing_configs, layouts[spec]) | kernels
    return kernels, layouts


def build_artifacts(
    configs: Iterable[Configuration], workloads: Iterable[Workload] = ()
) -> Artifacts:
    """Build the kernels, and meanwhile an image with the files and packages of `workloads`.

    The image's build uses at most one CPU, and often waits for downloads.
    """
    is_cancelled = threading.Event()
    # This pool's thread does not delay the exit after an error or Ctrl-C, which then ends its make.
    with ThreadPool(1) as pool:
        result = pool.apply_async(_build_kernels, (list(configs), is_cancelled))
        try:
            return Artifacts(_build_workload_image(workloads), *result.get())
        finally:
            is_cancelled.set()


def build_cell_artifacts(cells: Sequence[Cell]) -> Artifacts:
    return build_artifacts((cell.config for cell in cells), (cell.workload for cell in cells))


def build_boot_files(config: Configuration) -> tuple[Path, Path]:
    """Return the paths of the vmlinux of `config` and of an image that it boots."""
    artifacts = build_artifacts([config])
    return artifacts.kernels[config.name].vmlinux, artifacts.image

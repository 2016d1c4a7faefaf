"""Check a comparison's inputs and describe its kernels, without building or booting any."""

from collections.abc import Sequence
from dataclasses import dataclass

from jumpswitch.compare.series import Commit
from jumpswitch.definitions.configuration import Configuration
from jumpswitch.definitions.workload import Workload
from jumpswitch.kernel import patch
from jumpswitch.kernel.build import check_inputs


@dataclass(frozen=True)
class DryRunPlan:
    kernels: Sequence[Configuration]
    """Of a series, only its base and its last commit."""
    workloads: Sequence[Workload]
    commits: Sequence[Commit] = ()

    def check_kernels(self) -> None:
        for spec in dict.fromkeys(kernel.build for kernel in self.kernels):
            check_inputs(spec)

    def format_text(self) -> str:
        lines = []
        for kernel in self.kernels:
            lines += [f"{kernel.name}: {kernel.description}", f"    boots with: {kernel.cmdline}"]
            lines += [
                f"    patch {number}: {name}"
                for number, name in enumerate(_list_patches(kernel), 1)
            ]
        lines += (f"Commit {commit.number}: {commit}" for commit in self.commits)
        lines.append(f"Workloads: {', '.join(workload.name for workload in self.workloads)}")
        return "\n".join([*lines, "The inputs are valid. Nothing was built."])

    def get_json_object(self) -> dict[str, object]:
        return {
            "baseline": self.kernels[0].name,
            "kernels": [
                {
                    "name": kernel.name,
                    "description": kernel.description,
                    "cmdline": kernel.cmdline,
                    "patches": _list_patches(kernel),
                }
                for kernel in self.kernels
            ],
            "workloads": [workload.name for workload in self.workloads],
            "commits": [commit.get_json_object() for commit in self.commits],
        }


def _list_patches(kernel: Configuration) -> list[str]:
    return [applied_patch.name for applied_patch in patch.read_build_patches(kernel.build)]

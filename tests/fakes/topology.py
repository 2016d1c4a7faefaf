"""Mock /proc and /sys trees of hosts."""

from typing import NamedTuple

from jumpswitch.system.host import Host


class Thread(NamedTuple):
    core: int
    l3: int = 0
    package: int = 0
    node: int | None = None
    """By default, the package's."""
    is_efficient: bool = False


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def create_mock_host(root, threads):
    """Return a host whose CPU N is `threads[N]`."""

    def list_cpus(field, value):
        matches = (cpu for cpu, thread in enumerate(threads) if getattr(thread, field) == value)
        return ",".join(map(str, matches))

    for cpu, thread in enumerate(threads):
        siblings = list_cpus("core", thread.core)
        node = thread.package if thread.node is None else thread.node
        files = {
            "topology/thread_siblings_list": siblings,
            "topology/physical_package_id": thread.package,
            "cache/index2/level": 2,
            "cache/index2/shared_cpu_list": siblings,
            "cache/index3/level": 3,
            "cache/index3/shared_cpu_list": list_cpus("l3", thread.l3),
            f"node{node}/cpulist": "",
        }
        write_files(root / f"sys/devices/system/cpu/cpu{cpu}", files)
    if efficient_cpus := list_cpus("is_efficient", True):
        write_files(root, {"sys/devices/cpu_atom/cpus": efficient_cpus})
    return Host(root)

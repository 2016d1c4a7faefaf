"""The versions of Linux that kernel-patches/linux.toml lists."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated

from pydantic import BeforeValidator

from jumpswitch import paths
from jumpswitch.definitions.schema import Definition, read_toml

DEFAULT_LINUX = "6.1"


class LinuxRelease(Definition):
    suite: str
    """The Debian suite that has the version's source package."""
    kconfig: tuple[str, ...] = ()
    """Fragments in kernel-patches/config/ that precede those of a build."""
    selftest_kconfig: tuple[str, ...]


@cache
def load_linux_versions() -> Mapping[str, LinuxRelease]:
    path = paths.KERNEL_PATCHES / "linux.toml"
    return {name: LinuxRelease.parse(keys, path, name) for name, keys in read_toml(path).items()}


def _check_version(version: object) -> str:
    """Return `version` as text. TOML parses an unquoted version as a number."""
    if str(version) not in (versions := load_linux_versions()):
        raise ValueError(f"there is no Linux {version}; the versions are {', '.join(versions)}")
    return str(version)


LinuxVersion = Annotated[str, BeforeValidator(_check_version)]

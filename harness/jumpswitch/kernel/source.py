"""Debian's kernel source, from the host's apt sources or their mirror."""

import re
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from jumpswitch.definitions.linux_versions import DEFAULT_LINUX, LinuxVersion, load_linux_versions
from jumpswitch.errors import LabError
from jumpswitch.kernel.tarball import extract_members
from jumpswitch.system import apt_suite, cache
from jumpswitch.system.process import run_command

PACKAGE_PREFIX = "linux-source-"


class WithdrawnSourceError(LabError):
    """A suite offers other versions of Linux, but no longer the requested one."""


@dataclass(frozen=True)
class DebianSource:
    package: str
    version: str

    def __str__(self) -> str:
        return f"{self.package} {self.version}"

    def unpack_tree(self, directory: Path, *paths: str) -> None:
        """Extract `paths`, or else the complete source, to `directory`. Download it if needed."""
        tarball = self._fetch_tarball()
        members = [f"{self.package}/{path}" for path in paths]
        directory.mkdir(parents=True, exist_ok=True)
        options = ("-I", "xz -T0", "--force-local", "--strip-components=1")
        run_command(
            ["tar", *options, "-xf", tarball, *members],
            cwd=directory,
            description=f"unpacking {self}",
        )

    def extract_paths(self, paths: Sequence[str]) -> Path:
        """Return a cached directory that contains only `paths` of the source."""
        key = cache.compute_digest(self.version, list(paths))
        return cache.get_or_build("linux-parts", key, lambda entry: self.unpack_tree(entry, *paths))

    def copy_files(self, names: Collection[str], directory: Path) -> None:
        """Write those of `names` that the source has to `directory`."""

        def extract_named(entry: Path) -> None:
            members = [f"{self.package}/{name}" for name in names]
            options = ("--strip-components=1", "--occurrence")
            extract_members(self._fetch_tarball(), members, entry, *options)

        if names:
            key = cache.compute_digest(self.version, sorted(names), "optional")
            files = cache.get_or_build("linux-parts", key, extract_named)
            shutil.copytree(files, directory, symlinks=True, dirs_exist_ok=True)

    def _fetch_tarball(self) -> Path:
        directory = cache.get_or_build("linux", self.version, self._download_package)
        return directory / f"usr/src/{self.package}.tar.xz"

    def _download_package(self, directory: Path) -> None:
        suite = load_linux_versions()[self.package.removeprefix(PACKAGE_PREFIX)].suite
        run_command(
            [
                "apt-get",
                *apt_suite.get_apt_options(suite, update=True),
                "download",
                f"{self.package}={self.version}",
            ],
            cwd=directory,
            description=f"downloading {self} (if it is missing, run `apt-get update` and retry)",
        )
        (deb,) = directory.glob("*.deb")
        run_command(["dpkg-deb", "-x", deb, directory], description=f"extracting {deb.name}")
        deb.unlink()


def list_available_sources(linux: LinuxVersion = DEFAULT_LINUX) -> list[DebianSource]:
    """Return the point releases of `linux` that apt offers, newest first."""
    package, suite = PACKAGE_PREFIX + linux, load_linux_versions()[linux].suite
    apt_cache = ["apt-cache", *apt_suite.get_apt_options(suite)]
    query = [*apt_cache, "madison", package]
    table = run_command(query, description=f"looking for {package}")
    versions = dict.fromkeys(re.findall(r"\| +(\S+) \|.*Packages$", table, re.MULTILINE))
    if not versions:
        query = [*apt_cache, "pkgnames", PACKAGE_PREFIX]
        others = sorted(run_command(query, description="listing kernel sources").split())
        if not others:
            raise LabError(f"apt offers no {package}; run `apt-get update` as root")
        raise WithdrawnSourceError(
            f"Debian's {suite} no longer offers {package}, only {', '.join(others)}; give a copy "
            "of that source as build.source, or add a version as docs/architecture.md describes"
        )
    return [DebianSource(package, version) for version in versions]

"""Patch sets: the directories of kernel-patches/, with new files and hooks into existing ones."""

from dataclasses import dataclass
from pathlib import Path

from jumpswitch import paths
from jumpswitch.definitions.linux_versions import DEFAULT_LINUX, LinuxVersion
from jumpswitch.definitions.schema import Definition, read_toml


class Commit(Definition):
    message: str
    files: tuple[str, ...] = ()
    """Git pathspecs of new files, and of files changed by hooks that no commit names."""
    hooks: tuple[str, ...] = ()
    """Hooks whose changes all belong to the commit."""


class SmallPagesRule(Definition):
    """The condition for a direct map of 4 KiB pages. The model cannot observe page sizes."""

    symbol: str
    """The rule applies to a kernel that defines this symbol."""
    unless: dict[str, str]
    """Boot parameters of which any one keeps the huge pages."""


class Series(Definition):
    """A patch set's series.toml."""

    linux: tuple[LinuxVersion, ...] = (DEFAULT_LINUX,)
    """The Linux versions that the patch set has hooks for."""
    cover_letter: str | None = None
    """A subject line, a blank line and the text."""
    commit: tuple[Commit, ...]
    small_pages: SmallPagesRule | None = None


@dataclass(frozen=True)
class PatchSet:
    directory: Path
    linux: LinuxVersion = DEFAULT_LINUX

    @property
    def name(self) -> str:
        return self.directory.name + ("" if self.linux == DEFAULT_LINUX else f"-{self.linux}")

    @property
    def files(self) -> list[Path]:
        """The directory of new files, if there is one. They are the same for every version."""
        return list(self.directory.glob("files"))

    @property
    def hooks(self) -> list[Path]:
        """The patches by name. Those of one name come from hooks/, hooks/6/, then hooks/6.12/."""
        major_version = self.linux.partition(".")[0]
        directories = (self.directory / "hooks" / name for name in ("", major_version, self.linux))
        patches = (patch for directory in directories for patch in directory.glob("*.patch"))
        return sorted(patches, key=lambda patch: patch.name)

    @property
    def series(self) -> Series:
        path = self.directory / "series.toml"
        return Series.parse(read_toml(path), path)


def list_patch_sets(linux: LinuxVersion = DEFAULT_LINUX) -> list[PatchSet]:
    """Return the patch sets that have hooks for the version `linux`."""
    series_files = sorted(paths.KERNEL_PATCHES.glob("*/series.toml"))
    patch_sets = (PatchSet(path.parent, linux) for path in series_files)
    return [patch_set for patch_set in patch_sets if linux in patch_set.series.linux]

"""Give apt access to a Debian suite other than the host's, for the kernel sources that it has.

The package lists are downloaded from the host's mirror into the cache. That needs no root
privileges, and does not modify the system's sources.
"""

from pathlib import Path

from jumpswitch.system import apt, cache
from jumpswitch.system.process import run_command

SOURCE_OPTIONS = (
    "arch=amd64 target=Packages signed-by=/usr/share/keyrings/debian-archive-keyring.gpg"
)
UPDATE_HOOKS = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
"""These are cleared: the host's hooks are meant for the system's lists, and may need root."""


def _format_apt_options(directory: Path) -> list[str]:
    locations = {
        "Dir::Etc::SourceList": directory / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": directory / "lists",
        "Dir::Cache": directory,
        "Dir::Cache::pkgcache": "packages.bin",
    }
    options = (f"--option={key}={value}" for key, value in locations.items())
    return [f"--config-file={directory / 'apt.conf'}", *options]


def _update_package_lists(directory: Path, suite: str) -> None:
    has_security_archive = not suite.endswith("-backports")
    archives = {
        (uri, f"{suite}-security" if release.endswith("-security") else suite)
        for uri, release in apt.list_archives(apt.get_host_suite())
        if has_security_archive or not release.endswith("-security")
    }
    (directory / "lists/partial").mkdir(parents=True, exist_ok=True)
    (directory / "sources.list").write_text(
        "".join(
            f"deb [{SOURCE_OPTIONS}] {uri} {release} main\n" for uri, release in sorted(archives)
        )
    )
    (directory / "apt.conf").write_text(
        "".join(f"#clear APT::Update::{hook};\n" for hook in UPDATE_HOOKS)
    )
    run_command(
        ["apt-get", *_format_apt_options(directory), "update", "--error-on=any"],
        description=f"reading the package lists of Debian's {suite} from this host's mirror",
    )
    (directory / "updated").touch()


def get_apt_options(suite: str, *, update: bool = False) -> list[str]:
    """Return the options for apt-get and apt-cache. For the host's own suite there are none."""
    if suite == apt.get_host_suite():
        return []
    with cache.get_file_lock(directory := cache.get_root_directory() / "apt" / suite):
        if update or not (directory / "updated").exists():
            _update_package_lists(directory, suite)
    return _format_apt_options(directory)

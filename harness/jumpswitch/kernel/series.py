"""Export each patch set as a series for `git am`: `python -m jumpswitch.kernel.series DIR`."""

import logging
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jumpswitch.definitions.linux_versions import load_linux_versions
from jumpswitch.definitions.patch_sets import PatchSet, list_patch_sets
from jumpswitch.errors import LabError
from jumpswitch.kernel import overlay
from jumpswitch.kernel.git import NO_USER_CONFIG
from jumpswitch.kernel.source import DebianSource, WithdrawnSourceError, list_available_sources
from jumpswitch.system.process import run_command

logger = logging.getLogger(__name__)

# These make the patches reproducible, and independent of the user's git configuration.
GIT_ENVIRONMENT = {
    **NO_USER_CONFIG,
    **{
        f"GIT_{role}_{key}": value
        for role in ("AUTHOR", "COMMITTER")
        for key, value in (
            ("NAME", "The jumpswitch project"),
            ("EMAIL", "jumpswitch@example.invalid"),
            ("DATE", "2027-01-01T00:00:00Z"),
        )
    },
}

BRANCH = "series"
COVER_LETTER = "0000-cover-letter.eml"
"""It has no diff, so `git am *.patch` must not match it."""


class Identity(NamedTuple):
    name: str
    email: str


def read_git_identity() -> Identity | None:
    """Return user.name and user.email of the user's git configuration, if both are set."""
    name, email = (
        run_command(["git", "config", "--default=", "--get", key], description="git").strip()
        for key in ("user.name", "user.email")
    )
    return Identity(name, email) if name and email else None


class _Repository:
    """A temporary git repository. With an `author`, each commit has that author's sign-off."""

    def __init__(self, path: Path, author: Identity | None) -> None:
        self.path = path
        self._environment = dict(GIT_ENVIRONMENT)
        self._commit_options = ["--signoff"] if author else []
        if author:
            for role in ("AUTHOR", "COMMITTER"):
                self._environment[f"GIT_{role}_NAME"] = author.name
                self._environment[f"GIT_{role}_EMAIL"] = author.email
        self.run_git("init", "--initial-branch", BRANCH)

    def run_git(self, *arguments: str | Path) -> str:
        command = ["git", *arguments]
        return run_command(command, cwd=self.path, env=self._environment, description="git")

    def list_changed_files(self, *pathspecs: str) -> list[str]:
        return self.run_git("ls-files", "--modified", "--others", "--", *pathspecs).splitlines()

    def commit_files(self, names: Sequence[str], message: str) -> None:
        self.run_git("add", "--", *names)
        self.run_git("commit", *self._commit_options, "--message", message)


def _commit_series(repository: _Repository, patch_set: PatchSet, source: DebianSource) -> None:
    """Make the commits of `patch_set`, except those that change nothing in this Linux version."""
    commits = patch_set.series.commit
    named_hooks = {name for commit in commits for name in commit.hooks}
    overlay.add_files(patch_set, repository.path)
    for hook in patch_set.hooks:
        if hook.name not in named_hooks:
            overlay.apply_hook(patch_set, hook, repository.path, source)

    for commit in commits:
        hooks = [hook for hook in patch_set.hooks if hook.name in commit.hooks]
        for hook in hooks:
            overlay.apply_hook(patch_set, hook, repository.path, source)
        names = overlay.list_files_of_hooks(hooks)
        names += repository.list_changed_files(*commit.files) if commit.files else []
        if names:
            repository.commit_files(names, commit.message)

    if uncommitted := repository.list_changed_files():
        raise LabError(
            f"no commit in {patch_set.name}'s series.toml includes {', '.join(uncommitted)}"
        )


def export_patch_set(
    patch_set: PatchSet,
    source: DebianSource,
    pristine: Path,
    output_directory: Path,
    author: Identity | None = None,
) -> list[Path]:
    """Write the patches of `patch_set` and its cover letter, and return the patches.

    `pristine` has the upstream files that its hooks change.
    """
    with tempfile.TemporaryDirectory() as directory:
        repository = _Repository(Path(directory), author)
        repository.run_git("--work-tree", pristine, "add", "--all")
        repository.run_git("commit", "--message", str(source))
        repository.run_git("tag", "base")
        repository.run_git("checkout", ".")
        _commit_series(repository, patch_set, source)

        options = [
            "--zero-commit",
            "--no-signature",
            f"--output-directory={output_directory.resolve()}",
        ]
        if text := patch_set.series.cover_letter:
            description = f"{text}\nThe series applies to Debian's {source}."
            repository.run_git("config", f"branch.{BRANCH}.description", description)
            options += ["--rfc", "--cover-letter", "--cover-from-description=subject"]
        output = repository.run_git("format-patch", *options, f"base..{BRANCH}")

    patches = [Path(name) for name in output.splitlines()]
    if text:
        patches.pop(0).rename(output_directory / COVER_LETTER)
    return patches


def export_all_patch_sets(
    directory: Path, author: Identity | None = None
) -> Iterator[tuple[PatchSet, DebianSource, list[Path]]]:
    """Export every patch set for every Linux version, each to a subdirectory of `directory`.

    Skip, with a warning, a version that Debian has withdrawn.
    """
    for linux in load_linux_versions():
        try:
            source = list_available_sources(linux)[0]
        except WithdrawnSourceError as error:
            logger.warning("skipping Linux %s: %s", linux, error)
            continue
        patch_sets = list_patch_sets(linux)
        pristine = source.extract_paths(overlay.list_hooked_files(patch_sets))
        for patch_set in patch_sets:
            output_directory = directory / patch_set.name
            patches = export_patch_set(patch_set, source, pristine, output_directory, author)
            yield patch_set, source, patches


def main(directory: Path) -> None:
    if not (author := read_git_identity()):
        print("git has no user.name and user.email, so the patches have no author's sign-off")
    for patch_set, source, patches in export_all_patch_sets(directory, author):
        print(f"{directory / patch_set.name}: {len(patches)} patches for {source}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

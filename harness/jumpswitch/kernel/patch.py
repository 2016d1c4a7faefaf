"""Read the user's patches from diffs, mailboxes, quilt series, or directories of them."""

import functools
import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from jumpswitch.definitions.configuration import BuildSpec
from jumpswitch.errors import LabError
from jumpswitch.kernel import quilt
from jumpswitch.kernel.diff import Patch
from jumpswitch.kernel.patch_file import PatchFileReader, SeriesError, has_diff

logger = logging.getLogger(__name__)

BACKUP_SUFFIXES = ("~", "#", ".bak", ".orig", ".rej")
MAILDIR_SUBDIRECTORIES = ("cur", "new")
MAX_WARNINGS_IN_ERROR = 3

_MAIL_HEADER = re.compile(rb"^(?:Subject|Content-Transfer-Encoding):", re.MULTILINE | re.IGNORECASE)


class PatchSelection(NamedTuple):
    patches: tuple[Patch, ...]
    warnings: tuple[str, ...]
    """One message for each part of the input that is skipped."""


@functools.cache
def _parse_files(files: tuple[tuple[str, bytes], ...], *, is_single_file: bool) -> PatchSelection:
    """Select the patches of `files`, which are pairs of a name and content.

    Each layout of each kernel reads its patches, so the result is cached by content.
    """
    by_position: list[tuple[tuple[int, int], list[Patch]]] = []
    skipped: list[str] = []
    mailboxes = []
    for index, (name, content) in enumerate(files):
        if _MAIL_HEADER.search(content):
            mailboxes.append((content, name, index))
        elif has_diff(content):
            by_position.append(((index, 0), [Patch(name, name, content)]))
        else:
            skipped.append(f"{name}: it has no diff")

    if mailboxes:
        from jumpswitch.kernel import mail, versions

        mails = [parsed for mailbox in mailboxes for parsed in mail.parse_mailbox(*mailbox)]
        if is_single_file and (only_patch := versions.find_only_patch(mails)):
            selected = [(only_patch.position, [only_patch])]
        else:
            selected = list(versions.select_newest_versions(mails, skipped.append))
        for position, series in selected:
            patches = [Patch(part.name, part.title, diff) for part in series for diff in part.diffs]
            by_position.append((position, patches))

    by_position.sort(key=lambda pair: pair[0])
    ordered = tuple(patch for _, patches in by_position for patch in patches)
    return PatchSelection(ordered, tuple(f"skipped {description}" for description in skipped))


def _list_visible_paths(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith("."))


def _select_from_quilt(series: Path, reader: PatchFileReader) -> PatchSelection:
    entries = quilt.read_series(series)
    patches: list[Patch] = []
    warnings: list[str] = []
    for path, options in entries:
        selection = _parse_files(((path.name, reader.read_file(path)),), is_single_file=True)
        patches += (replace(patch, apply_options=options) for patch in selection.patches)
        warnings += selection.warnings
    listed = {series, *(entry.path for entry in entries)}
    directories = sorted({entry.path.parent for entry in entries})
    files = (path for directory in directories for path in _list_visible_paths(directory))
    if unlisted := [path.name for path in files if path.is_file() and path not in listed]:
        warnings.append(f"skipped {', '.join(unlisted)}: not listed in {series.name}")
    return PatchSelection(tuple(patches), tuple(warnings))


def _select_from_directory(directory: Path, reader: PatchFileReader) -> PatchSelection:
    paths: Iterable[Path] = _list_visible_paths(directory)
    if maildir := [path for path in paths if path.name in MAILDIR_SUBDIRECTORIES and path.is_dir()]:
        mail_files = (
            path for subdirectory in maildir for path in _list_visible_paths(subdirectory)
        )
        others = (path for path in paths if path not in maildir and path.name != "tmp")
        paths = sorted([*mail_files, *others], key=lambda path: path.name)
    files, warnings = [], []
    for path in paths:
        if path.name.endswith(BACKUP_SUFFIXES):
            warnings.append(f"skipped {path.name}: a backup file")
        elif path.is_file() or not path.exists():
            files.append((path.name, reader.read_file(path)))
        else:
            warnings.append(f"skipped {path.name}: not a regular file")
    selection = _parse_files(tuple(files), is_single_file=False)
    return PatchSelection(selection.patches, (*warnings, *selection.warnings))


def select_patches(path: Path) -> PatchSelection:
    """Return the patches of a file or a directory in the order to apply, and what is skipped."""
    reader = PatchFileReader(path)
    try:
        if series := quilt.find_series(path):
            selection = _select_from_quilt(series, reader)
        elif path.is_dir():
            selection = _select_from_directory(path, reader)
        else:
            selection = _parse_files(((path.name, reader.read_file(path)),), is_single_file=True)
    except SeriesError as error:
        raise LabError(f"{path}: {error}") from None
    except OSError as error:
        raise LabError(f"cannot read {error.filename}: {error.strerror}") from None
    if not selection.patches:
        problem = f"{path} holds no unified diff; create one with git diff or git format-patch"
        raise LabError("\n  ".join([problem, *selection.warnings[:MAX_WARNINGS_IN_ERROR]]))
    return selection


@functools.cache
def _warn_once(path: Path, warning: str) -> None:
    logger.warning("%s: %s", path.name, warning)


def read_patches(path: Path) -> list[Patch]:
    """Return the patches of `path` in the order to apply, and warn about what is skipped."""
    patches, warnings = select_patches(path)
    for warning in warnings:
        _warn_once(path.resolve(), warning)
    return list(patches)


def read_all_patches(paths: Iterable[Path]) -> list[Patch]:
    """Return the patches of each of `paths`, in the order to apply."""
    return [patch for path in paths for patch in read_patches(path)]


def read_build_patches(spec: BuildSpec) -> list[Patch]:
    """Return the user's patches that `spec` applies, in order."""
    patches = read_all_patches(spec.patches)
    if (spec.patch_count or 0) > len(patches):
        raise LabError(f"patch_count is {spec.patch_count}, but there are {len(patches)} patches")
    return patches[: spec.patch_count]

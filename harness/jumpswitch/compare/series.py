"""Turn a patch series or a range of revisions into one kernel for each commit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jumpswitch.compare import variants
from jumpswitch.compare.variants import Change, KernelOrigins
from jumpswitch.definitions.configuration import Configuration
from jumpswitch.errors import LabError
from jumpswitch.kernel import checkout, patch
from jumpswitch.render.table import make_printable

SHORT_ID_LENGTH = 12


@dataclass(frozen=True)
class Commit:
    number: int
    """Its position in the series, starting at 1."""
    subject: str
    kernel: Configuration
    """The kernel with this commit and all earlier ones."""

    @property
    def name(self) -> str:
        return self.kernel.name

    def __str__(self) -> str:
        return f'{self.name} ("{make_printable(self.subject)}")'

    def get_json_object(self) -> dict[str, object]:
        revision = None if self.kernel.build.patch_count else self.kernel.build.revision
        return {"number": self.number, "kernel": self.name, "id": revision, "subject": self.subject}


@dataclass(frozen=True)
class Series:
    base: Configuration
    """The parent of the first commit."""
    commits: Sequence[Commit]


def _derive_kernel(
    template: Configuration, name: str, description: str, **build: object
) -> Configuration:
    keys = {"name": name, "label": name, "description": description}
    return template.model_copy(update={**keys, "build": template.build.model_copy(update=build)})


def _select_patches(origins: KernelOrigins, common: Change, changes: Change) -> Series:
    base, *others = variants.select_variants(origins, common, changes, together=True)
    if len(others) > 1:
        raise LabError(f"a series of patches applies to one kernel, not to {len(others)}")
    base_count = len(patch.read_build_patches(base.build))

    def create_commits() -> Iterator[Commit]:
        for number, diff in enumerate(patch.read_all_patches(changes.patches), 1):
            name, count = f"patch-{number}", base_count + number
            kernel = _derive_kernel(others[0], name, diff.name, patch_count=count)
            yield Commit(number, diff.name, kernel)

    return Series(base, list(create_commits()))


def _select_revisions(origins: KernelOrigins, common: Change) -> Series:
    template, _ = variants.select_variants(origins, common, Change(), together=False)
    source, [revision_range] = origins.sources[0].resolve(), origins.revisions
    parent_id, subjects = checkout.list_commits(source, *variants.split_range(revision_range))
    if not subjects:
        raise LabError(f"--rev {revision_range} has no commit; is the older revision first?")

    def derive_revision(commit_id: str, description: str) -> Configuration:
        name = commit_id[:SHORT_ID_LENGTH]
        return _derive_kernel(template, name, description, revision=commit_id)

    description = f"{source.name} before {revision_range}" + (f"; with {common}" if common else "")
    commits = [
        Commit(number, subject, derive_revision(commit_id, subject))
        for number, (commit_id, subject) in enumerate(subjects.items(), 1)
    ]
    return Series(derive_revision(parent_id, description), commits)


def select_series(origins: KernelOrigins, common: Change, changes: Change) -> Series:
    """Return the series of `changes.patches`, or else of the one range in `origins.revisions`."""
    if changes.fragments or changes.cmdlines:
        raise LabError(
            "in a series, only the commits differ; use --base-kconfig and --base-cmdline "
            "instead of --kconfig and --cmdline"
        )
    if changes.patches:
        return _select_patches(origins, common, changes)
    is_one_range = len(origins.revisions) == 1 and ".." in origins.revisions[0]
    if not is_one_range or origins.configs or origins.prebuilt:
        raise LabError(
            "--per-commit and --bisect need a series: either --patch, or --source with one "
            "--rev A..B and no other kernel"
        )
    return _select_revisions(origins, common)

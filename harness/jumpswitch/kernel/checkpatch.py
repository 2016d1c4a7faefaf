"""Run Linux's checkpatch on every exported patch: `python -m jumpswitch.kernel.checkpatch`."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from jumpswitch.kernel import series
from jumpswitch.kernel.source import list_available_sources
from jumpswitch.system.process import build_command_line, get_cpu_count

CHECKPATCH_FILES = (
    "scripts/checkpatch.pl",
    "scripts/spelling.txt",
    "scripts/const_structs.checkpatch",
)

# The submitter of a series adds Signed-off-by and the entry in MAINTAINERS.
OPTIONS = ("--no-tree", "--no-signoff", "--ignore=FILE_PATH_CHANGES", "--quiet", "--show-types")

# The types of finding that do not apply to a patch of each file.
EXEMPTIONS = {
    # This header adapts one set of sources to several versions of Linux.
    "arch/x86/include/asm/jumpswitch_compat.h": "LINUX_VERSION_CODE,CONSTANT_COMPARISON",
    # RET is assembly code, which checkpatch parses as C.
    "arch/x86/include/asm/linkage.h": "MULTISTATEMENT_MACRO_USE_DO_WHILE",
}


def _list_exemptions(patch: Path) -> list[str]:
    text = patch.read_text()
    return [f"--ignore={types}" for name, types in EXEMPTIONS.items() if f"+++ b/{name}\n" in text]


def main() -> int:
    scripts_root = list_available_sources()[0].extract_paths(CHECKPATCH_FILES)
    command = build_command_line("perl", scripts_root / CHECKPATCH_FILES[0], *OPTIONS)

    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(get_cpu_count()) as pool:

        def is_clean(patch: Path) -> bool:
            options = [*_list_exemptions(patch), "--showfile"]
            return subprocess.run([*command, *options, patch], cwd=directory).returncode == 0

        exports = series.export_all_patch_sets(Path(directory))
        all_patches = (patch for *_, patches in exports for patch in patches)
        # Most patches are identical for every Linux version.
        unique_patches = {patch.read_bytes(): patch for patch in all_patches}.values()
        clean_count = sum(pool.map(is_clean, unique_patches))
    print(f"checkpatch: {clean_count} of {len(unique_patches)} patches are clean")
    return clean_count != len(unique_patches)


if __name__ == "__main__":
    sys.exit(main())

"""Log how far a kernel build has come. Kbuild has no total, so its Makefiles give an estimate."""

import logging
import re
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from jumpswitch.system.progress import format_duration

logger = logging.getLogger(__name__)

LINE_INTERVAL_SECONDS = 30
ROOT_DIRECTORIES = (".", "lib", "arch/x86/lib")
HEADER_BYTES = 25_000
"""The headers of an object take about as long to compile as this much of its own source."""

_ASSIGNMENT = re.compile(
    r"^\s*(?P<list>[\w-]+)-(?:y|objs|\$\((?P<option>CONFIG_\w+)\))\s*[+:]?=(?P<words>.*)",
    re.MULTILINE,
)
_VARIABLES = {"$(BITS)": "64", "$(SRCARCH)": "x86"}


def _list_makefile_words(directory: Path, enabled_options: Collection[str]) -> Iterator[str]:
    """Yield the objects and subdirectories in a directory's Makefile. Conditionals are ignored."""
    files = [file for name in ("Kbuild", "Makefile") if (file := directory / name).is_file()]
    text = files[0].read_text(errors="replace").replace("\\\n", " ") if files else ""
    for variable, value in _VARIABLES.items():
        text = text.replace(variable, value)
    lists: defaultdict[str, list[str]] = defaultdict(list)
    for match in _ASSIGNMENT.finditer(text):
        if not match["option"] or match["option"] in enabled_options:
            lists[match["list"]] += match["words"].partition("#")[0].split()
    for word in (*lists["obj"], *lists["lib"]):
        # An object may consist of those in the list of its name.
        yield from lists.get(word.removesuffix(".o"), [word])


def list_source_files(tree: Path, enabled_options: Collection[str]) -> set[Path]:
    """Return approximately the C files that Kbuild compiles in `tree`."""
    sources, visited = set(), set()
    pending = [tree / name for name in ROOT_DIRECTORIES]
    while pending:
        if (directory := pending.pop().resolve()) in visited:
            continue
        visited.add(directory)
        for word in _list_makefile_words(directory, enabled_options):
            if word.endswith("/"):
                pending.append(directory / word)
            elif word.endswith(".o") and (source := (directory / word).with_suffix(".c")).is_file():
                sources.add(source)
    return sources


def _get_object_time(source: Path) -> float:
    """Return when `source` was last compiled, or 0."""
    try:
        return source.with_suffix(".o").stat().st_mtime
    except FileNotFoundError:
        return 0


def _sum_weights(sources: Iterable[Path]) -> int:
    return sum(HEADER_BYTES + source.stat().st_size for source in sources)


def format_progress(sources: Collection[Path], start_time: float, now: float) -> str:
    """Describe a build that began at `start_time`, from the times of its object files."""
    times = {source: _get_object_time(source) for source in sources}
    compiled = sorted(
        (name for name in sources if times[name] >= start_time), key=times.__getitem__
    )
    if len(compiled) < 2:
        return "preparing tools and headers"
    remaining = times.keys() - compiled
    # The time before the first object is that of the tools and headers.
    seconds_per_weight = (now - times[compiled[0]]) / _sum_weights(compiled[1:])
    duration = format_duration(seconds_per_weight * _sum_weights(remaining))
    # An object of an earlier build may be up to date.
    bound = "at most" if any(times[source] for source in remaining) else "about"
    return f"{len(compiled):,} of {bound} {len(sources):,} files, {bound} {duration} left"


@contextmanager
def log_progress(tree: Path, enabled_options: Collection[str]) -> Iterator[None]:
    """Log the progress of the build in `tree` periodically, until the block ends."""
    start_time, has_ended = time.time(), threading.Event()

    def log_lines() -> None:
        sources: set[Path] = set()
        while not has_ended.wait(LINE_INTERVAL_SECONDS):
            sources = sources or list_source_files(tree, enabled_options)
            logger.info("Compiling Linux: %s", format_progress(sources, start_time, time.time()))

    threading.Thread(target=log_lines, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()

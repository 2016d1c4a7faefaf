"""Format a comparison as 72-column ASCII that a cover letter can quote."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from jumpswitch.analysis.verdicts import FASTER, INCONCLUSIVE, NO_DIFFERENCE, SLOWER
from jumpswitch.compare.differences import MEAN, TIME, Row
from jumpswitch.compare.summary import ComparedKernel, ComparisonSummary, Contrast
from jumpswitch.compare.table import convert_to_ascii, format_table
from jumpswitch.render.table import make_printable
from jumpswitch.studies.speedup_entries import format_verdict_legend

WIDTH = 72
INDENT = "    "
MAX_QUOTED_LINES = 3
"""The maximum number of lines to which one line of a command's output is wrapped."""
FORCED_RETPOLINES = "spectre_v2=retpoline"


def wrap_paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        make_printable(text),
        WIDTH,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def format_cautions(cautions: Iterable[str]) -> Iterator[str]:
    return (wrap_paragraph(f"Caution: {caution}") for caution in cautions)


def _describe_boot(kernel: ComparedKernel) -> str:
    config = kernel.config
    forced = "retpolines forced" if FORCED_RETPOLINES in config.cmdline else "retpolines not forced"
    return f"Linux {config.release}, {forced}: {config.cmdline or 'no parameters'}"


def _describe_kernels(kernels: Sequence[ComparedKernel]) -> str:
    """Describe each kernel and its boot. A boot that over two kernels all share is stated once."""
    boots = list(map(_describe_boot, kernels))
    is_shared = len(boots) > 2 and len(set(boots)) == 1
    lines = []
    for kernel, boot in zip(kernels, boots, strict=True):
        lines.append(f"{kernel.name}: {kernel.config.description}")
        lines += [] if is_shared else [INDENT + boot]
    lines += [f"All run {boots[0]}"] if is_shared else []
    return "\n".join(wrap_paragraph(line, INDENT) for line in lines)


def _quote_line(line: str) -> str:
    """Return a line of a program's output as indented, printable ASCII."""
    printable = re.sub(r"[^ -~]", "?", line.expandtabs())
    return textwrap.fill(
        printable,
        WIDTH,
        initial_indent="  | ",
        subsequent_indent="  |   ",
        max_lines=MAX_QUOTED_LINES,
    )


def _format_verdict(rows: Sequence[Row]) -> str:
    phrases = {FASTER: "in", SLOWER: "in", INCONCLUSIVE: "for", NO_DIFFERENCE: "in"}
    labels: dict[str, list[str]] = {verdict: [] for verdict in phrases}
    for row in rows:
        for label, metric in row.time_metrics.items():
            labels[row.speedups[metric]["verdict"]].append(
                f"the {MEAN}" if label == MEAN else label
            )
    if not (labels[FASTER] or labels[SLOWER] or labels[INCONCLUSIVE]):
        return NO_DIFFERENCE
    return "; ".join(
        f"{verdict} {phrases[verdict]} {', '.join(names)}"
        for verdict, names in labels.items()
        if names
    )


def _format_contrast(contrast: Contrast) -> Iterator[str]:
    """Yield the blocks of one table: its title, its rows and its verdict."""
    name, params = contrast.kernel.name, contrast.params and f", with {contrast.params}"
    yield wrap_paragraph(
        f"From {contrast.baseline.name} to {name}{params}, CPU time per operation, "
        f"{contrast.testbed.title}:"
    )
    yield format_table(contrast.rows, WIDTH, contrast.causes)
    yield wrap_paragraph(f"{name}: {_format_verdict(contrast.rows)}.", INDENT)


def _describe_intervals(contrasts: Sequence[Contrast]) -> str:
    speedups = [row.speedups[TIME] for contrast in contrasts for row in contrast.rows]
    counts = sorted(speedup["repetitions"] for speedup in speedups)
    count_range = " to ".join(map(str, dict.fromkeys([counts[0], counts[-1]])))
    has_floors = all(speedup["floor"] > 0 for speedup in speedups)
    coverage = "includes" if contrasts[0].testbed.includes_layout or has_floors else "excludes"
    return f"is from {count_range} pairs of boots, and {coverage} the effect of code layout."


def _describe_method(contrasts: Sequence[Contrast]) -> str:
    """Return the legend of all the tables, and the basis of each engine's intervals."""
    contrasts_by_engine: dict[str, list[Contrast]] = {}
    for contrast in contrasts:
        contrasts_by_engine.setdefault(contrast.testbed.engine, []).append(contrast)
    sentences = [*dict.fromkeys(format_verdict_legend(contrast.testbed) for contrast in contrasts)]
    for engine, group in contrasts_by_engine.items():
        subject = f"Each interval of {engine}" if len(contrasts_by_engine) > 1 else "Each interval"
        sentences.append(f"{subject} {_describe_intervals(group)}")
    return convert_to_ascii(" ".join(sentences))


def _format_outputs(kernels: Sequence[ComparedKernel]) -> Iterator[str]:
    """Yield a block for each distinct output, with the kernels that printed it."""
    names_by_tail: dict[tuple[str, ...], list[str]] = {}
    for kernel in kernels:
        if kernel.output_tail is not None:
            names_by_tail.setdefault(tuple(kernel.output_tail), []).append(kernel.name)
    for lines, names in names_by_tail.items():
        outcome = "'s output ended with:" if lines else " printed nothing."
        heading = wrap_paragraph(f"On {' and '.join(names)}, the command{outcome}")
        yield "\n".join([heading, *map(_quote_line, lines)])


def format_summary(summary: ComparisonSummary) -> str:
    return "\n\n".join(
        [
            _describe_kernels(summary.kernels),
            *(block for contrast in summary.contrasts for block in _format_contrast(contrast)),
            wrap_paragraph(_describe_method(summary.contrasts)),
            *_format_outputs(summary.kernels),
            *format_cautions(summary.all_cautions),
        ]
    )

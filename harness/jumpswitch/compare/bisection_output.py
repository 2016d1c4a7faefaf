"""Format a bisection as text and as JSON."""

from collections.abc import Iterator
from dataclasses import replace

from jumpswitch.compare import text
from jumpswitch.compare.bisection import Bisection, Step
from jumpswitch.compare.table import align_columns, format_speedup

STEP_HEADER = ("commit", "number", "result", "speedup ", "workload")


def _list_cautions(bisection: Bisection) -> Iterator[str]:
    for step in bisection.steps:
        if step.skip_reason:
            reason = " ".join(step.skip_reason.splitlines()[:2])
            yield f"{step.commit.name} was skipped: {' '.join(reason.split())}"
        elif step.result != "bad" and step.summary:
            suffix = "" if step.result == "undecided" else ", which is within the limit"
            for message in step.summary.undecided_messages:
                yield f"{step.commit.name} is {step.result}: {message}{suffix}."
    if bisection.candidates and not bisection.summary.regressions:
        yield (
            f"The change from {bisection.summary.kernels[0].name} to "
            f"{bisection.candidates[-1].name} is not by itself a regression, so earlier commits "
            "may contribute. --per-commit measures each."
        )


def describe_outcome(bisection: Bisection) -> str:
    """Return the answer in one line."""
    limit = f"{100 * (bisection.summary.limit or 0):g}%"
    last, candidates = bisection.series.commits[-1], ", ".join(map(str, bisection.candidates))
    return {
        "found": f"The first commit above {limit} is {candidates}.",
        "ambiguous": (
            f"Skipped or undecided commits leave {len(bisection.candidates)} candidates. "
            f"The first commit above {limit} is one of: {candidates}."
        ),
        "no regression": f"The last commit, {last}, is within {limit}, so nothing was bisected.",
        "undecided": (
            f"It is undecided whether the last commit, {last}, is above {limit}, so nothing was "
            "bisected. Narrow its intervals with --precision."
        ),
    }[bisection.outcome]


def _format_step(step: Step) -> list[str]:
    time = step.worst_time
    details = [format_speedup(time.row, time.label), time.label] if time else ["", ""]
    return [step.commit.name, str(step.commit.number), step.result, *details]


def format_text(bisection: Bisection) -> str:
    series, steps = bisection.series, sorted(bisection.steps, key=lambda step: step.commit.number)
    origins = " and ".join(testbed.title for testbed in bisection.summary.testbeds)
    title = (
        f"The worst time of {len(steps)} of the {len(series.commits)} commits, "
        f"against {series.base.name}, {origins}:"
    )
    columns = list(zip(STEP_HEADER, *map(_format_step, steps), strict=True))
    # The steps have the cautions about the limit.
    summary = replace(bisection.summary, limit=None)
    return "\n\n".join(
        [
            text.wrap_paragraph(describe_outcome(bisection)),
            text.wrap_paragraph(title),
            "\n".join(align_columns(columns)),
            text.format_summary(summary),
            *text.format_cautions(_list_cautions(bisection)),
        ]
    )


def get_json_object(bisection: Bisection) -> dict[str, object]:
    return {
        "outcome": bisection.outcome,
        "baseline": bisection.series.base.name,
        "fail_above": bisection.summary.limit,
        "candidates": [commit.get_json_object() for commit in bisection.candidates],
        "steps": [
            step.commit.get_json_object()
            | {
                "result": step.result,
                "skipped": step.skip_reason,
                "comparison": step.summary and step.summary.get_json_object(),
            }
            for step in bisection.steps
        ],
        "comparison": bisection.summary.get_json_object(),
        "cautions": list(_list_cautions(bisection)),
    }

"""The table of a paper's claims, a run's results for them, and the verdicts."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from jumpswitch.analysis.claims import VERDICT_RULE, Claim, ClaimSet, Finding
from jumpswitch.analysis.testbed import Testbed
from jumpswitch.render.table import MISSING, Entry, Table
from jumpswitch.studies import get_studies

__all__ = ["list_claim_sets", "table"]

_VERDICT_SUMMARIES = {
    "with a different result": ("smaller", "larger", "opposite"),
    "inconclusive": ("inconclusive",),
    "not covered by this run": ("not measured", "incomplete"),
}


def list_claim_sets(testbed: Testbed) -> list[ClaimSet[Any]]:
    """Return the claims of each paper that `testbed` reproduces."""
    claim_sets = (study.load_claims() for study in get_studies() if study.load_claims)
    return [claim_set for claim_set in claim_sets if claim_set.applies_to(testbed)]


def summarise_verdicts(testbed: Testbed) -> Iterator[str]:
    """Yield a sentence that counts the verdicts of each paper that `testbed` reproduces."""
    for claim_set in list_claim_sets(testbed):
        counts = Counter[str](
            claim.get_verdict(claim_set.evaluate(claim, testbed)) for claim in claim_set.claims
        )
        details = "".join(
            f", {count} {phrase}"
            for phrase, verdicts in _VERDICT_SUMMARIES.items()
            if (count := sum(counts[verdict] for verdict in verdicts))
        )
        yield f"The paper's {counts.total()} claims: {counts['reproduced']} reproduced{details}."


def table(testbed: Testbed, claim_sets: Sequence[ClaimSet[Any]] = ()) -> Table:
    """Return the verdict on each claim of `claim_sets`, by default those of every study."""
    claim_sets = claim_sets or [study.load_claims() for study in get_studies() if study.load_claims]
    return Table(
        f"The paper's claims and this run's results, {testbed.title}",
        ["figure", "claim", "agrees if", "result", "95% interval", "verdict", "basis"],
        [
            _build_row(claim, claim_set.evaluate(claim, testbed))
            for claim_set in claim_sets
            for claim in claim_set.claims
        ],
        f"{VERDICT_RULE} Claims from: {' '.join(claim_set.source for claim_set in claim_sets)}",
        prose_columns=(1, 6),
    )


def _build_row(claim: Claim, finding: Finding | None) -> list[Entry]:
    verdict = claim.get_verdict(finding)
    value, interval, basis = MISSING, MISSING, Entry("")
    if finding:
        value, basis = Entry(f"{finding.value:z.1f}{claim.unit}"), Entry(finding.basis)
        if not math.isnan(finding.low):
            interval = Entry(f"{finding.low:z.1f} to {finding.high:z.1f}")
    return [
        Entry(str(claim.figure or "text")),
        Entry(claim.text),
        Entry(_format_accepted_range(claim)),
        value,
        interval,
        Entry(verdict, f"verdict {verdict.replace(' ', '-')}"),
        basis,
    ]


def _format_accepted_range(claim: Claim) -> str:
    if claim.bound != "about":
        return f"{claim.bound} {claim.published_value:g}{claim.unit}"
    minimum, maximum = (round(bound, 1) for bound in claim.accepted_range)
    return f"{minimum:g} to {maximum:g}{claim.unit}"

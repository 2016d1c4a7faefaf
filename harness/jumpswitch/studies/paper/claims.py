"""The schema of a claim in claims.toml."""

from typing import Literal

from jumpswitch.analysis.claims import Claim
from jumpswitch.studies.paper import configs

Measure = Literal[
    "best-gain",
    "mean-gain",
    "time-saved",
    "retpoline-cycles",
    "relearning-gain",
    "repatched",
    "target-share",
    "hit-rate",
]


class PaperClaim(Claim):
    measure: Measure
    config: str
    baseline: str = configs.BASE
    workloads: tuple[str, ...]
    """Names or groups."""
    x: int = 0
    """The number of seconds, targets or slots at which a curve is read."""

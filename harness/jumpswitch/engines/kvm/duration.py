"""Estimate how long a cell takes under KVM."""

from jumpswitch.definitions.cell import Cell
from jumpswitch.definitions.workload import SizeKey

BOOT_SECONDS = 1.0
"""Assumed. It includes QEMU's start, a short set-up and the shutdown."""
SECONDS_PER_MB = 0.0005
"""Assumed, for a set-up that fills the guest's memory."""

WARMUP_EPOCH_MS = 20
"""The length of an epoch after each batch of the warm-up. The region has the kernel's default."""
DEFAULT_EPOCH_SECONDS = 1.0

# As in images/agent/measure.c. Learning usually converges in the minimum number of rounds.
MIN_ROUNDS, MAX_ROUNDS = 4, 12


def estimate_cell_seconds(cell: Cell, size_key: SizeKey) -> float:
    workload, size = cell.workload, cell.workload.sizes[size_key]
    operation_seconds = size.operation_us / 1e6
    # The tap's start-up and the lead-in take one batch each.
    batch_count = (MAX_ROUNDS if workload.fixed_start else MIN_ROUNDS) + 2
    warmup_seconds = batch_count * size.batch * operation_seconds
    region_seconds = size.region * operation_seconds
    if size.budget_ms:
        region_seconds = min(region_seconds, size.budget_ms / 1000 + operation_seconds)
    if workload.is_series:
        epoch_count = 1 + sum(phase.epochs[size_key] for phase in workload.phases)
        region_seconds = epoch_count * max(region_seconds, DEFAULT_EPOCH_SECONDS)
    setup_seconds = BOOT_SECONDS + size.memory_mb * SECONDS_PER_MB
    return setup_seconds + warmup_seconds + MIN_ROUNDS * WARMUP_EPOCH_MS / 1000 + region_seconds

"""Run one stage of a cell: gem5 --outdir=DIR simulate.py STAGE.json

A stage starts from a boot or from a checkpoint. It ends at the next checkpoint, or when the guest
exits. The harness's gem5/stage.py writes STAGE.json and documents its keys.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import m5
from board import create_atomic_board
from gem5.simulate.exit_event import ExitEvent
from gem5.simulate.simulator import Simulator
from m5.util import fatal
from o3 import RetpolineCounter, create_o3_board

# Signal codes up to this one are marks. Higher codes request a checkpoint.
MARK_END = 3
# In simulated time. A hung guest is idle, so it reaches this timeout in little host time.
GUEST_TIMEOUT_SECONDS = 120
TICKS_PER_SECOND = 10**12


def create_stage_board(stage: dict[str, Any]) -> Any:
    if stage["cpu"] == "kvm":
        # Only a gem5 that was built with KVM can import this module.
        from kvm import create_kvm_board

        return create_kvm_board(stage)
    return create_o3_board(stage) if stage["cpu"] == "o3" else create_atomic_board(stage)


def main(stage: dict[str, Any]) -> None:
    board, is_o3 = create_stage_board(stage), stage["cpu"] == "o3"
    retpoline_counter = RetpolineCounter(board, stage["retpolines"]) if is_o3 else None

    def handle_guest_signals() -> Iterator[bool]:
        while simulator.get_last_exit_event_code() <= MARK_END:
            # The harness subtracts two dumps, because a reset may not clear every statistic.
            m5.stats.dump()
            if retpoline_counter:
                retpoline_counter.append_counts(Path(m5.options.outdir) / "retpolines.csv")
            yield False
        simulator.save_checkpoint(Path(stage["save"]))
        yield True

    simulator = Simulator(board=board, on_exit_event={ExitEvent.WORKBEGIN: handle_guest_signals()})
    # A guest on the KVM CPU waits by the host's clock, for any amount of simulated time.
    if stage["cpu"] != "kvm":
        simulator.set_max_ticks(GUEST_TIMEOUT_SECONDS * TICKS_PER_SECOND)
    simulator.run()
    if simulator.get_last_exit_event_cause() == "simulate() limit reached":
        # gem5 aborts on an exit status that is not a number.
        fatal(f"the guest hung: no progress in {GUEST_TIMEOUT_SECONDS} s of simulated time")


main(json.loads(Path(sys.argv[1]).read_text()))

"""Create branch predictors with the sizes of a CPU profile."""

from typing import Any

from m5 import objects

# By default gem5 drops the two low bits of a branch's address, so adjacent x86 branches alias.
ADDRESS_SHIFT = 0
BTB_TAG_BITS = 30
INDIRECT_WAYS = 4
TAGE_TABLE_COUNT = 12


def _count_index_bits(entry_count: float) -> int:
    """Return log2 of `entry_count`, rounded down, and at least 1."""
    return max(1, int(entry_count).bit_length() - 1)


def _create_btb(set_count: int, way_count: int) -> Any:
    return objects.SimpleBTB(
        numEntries=set_count * way_count,
        associativity=way_count,
        tagBits=BTB_TAG_BITS,
        instShiftAmt=ADDRESS_SHIFT,
    )


def _create_direction_predictor(cpu_profile: dict[str, Any]) -> Any:
    predictor_type, entry_count = cpu_profile["predictor"], cpu_profile["direction_entries"]
    if predictor_type == "tage-sc-l":
        # Its table sizes are interdependent, so it keeps the published ones.
        return objects.TAGE_SC_L_64KB()
    if predictor_type == "ltage":
        tage = objects.LTAGE_TAGE(maxHist=max(cpu_profile["history_length"], TAGE_TABLE_COUNT))
        tagged_bits = _count_index_bits(entry_count / TAGE_TABLE_COUNT) + 1
        tage.logTagTableSizes = [_count_index_bits(entry_count), *[tagged_bits] * TAGE_TABLE_COUNT]
        return objects.LTAGE(tage=tage)
    table_size = 2 ** _count_index_bits(entry_count)
    classes = {"tournament": objects.TournamentBP, "bimode": objects.BiModeBP}
    return classes[predictor_type](globalPredictorSize=table_size, choicePredictorSize=table_size)


def create_branch_predictor(cpu_profile: dict[str, Any]) -> Any:
    direction_predictor = _create_direction_predictor(cpu_profile)
    direction_predictor.instShiftAmt = ADDRESS_SHIFT
    predictor = objects.BranchPredictor(
        conditionalBranchPred=direction_predictor,
        instShiftAmt=ADDRESS_SHIFT,
        # Update the BTB at commit, so that its statistics exclude wrong paths.
        updateBTBAtSquash=False,
    )
    predictor.btb = _create_btb(cpu_profile["btb_sets"], cpu_profile["btb_ways"])
    predictor.ras = objects.ReturnAddrStack(numEntries=cpu_profile["rsb_entries"])
    predictor.indirectBranchPred = objects.SimpleIndirectPredictor(
        indirectSets=2 ** _count_index_bits(cpu_profile["indirect_entries"] / INDIRECT_WAYS),
        indirectWays=INDIRECT_WAYS,
        instShiftAmt=ADDRESS_SHIFT,
    )
    return predictor

// SPDX-License-Identifier: GPL-2.0-only
#include "machine.h"

void machine_handle_mark(struct machine *machine, enum insn_kind mark)
{
	if (machine->in_region == (mark == INSN_MARK_BEGIN))
		errx(EXIT_FAILURE, "model: the guest's marks are out of order: %s",
		     machine->in_region ? "begin inside a region" : "sample or end outside one");

	for (unsigned int i = 0; i < machine->nr_cores; i++) {
		struct core *core = machine->cores[i];

		core_update_estimates(core);
		if (machine->in_region)
			output_write_counts(&machine->output, machine->nr_intervals, i, core);
		if (mark == INSN_MARK_END && machine->output.sites) {
			output_write_sites(&machine->output, machine->nr_regions, i, core);
			site_table_clear(&core->sites);
		}
		if (mark == INSN_MARK_BEGIN)
			core_begin_region(core);
		else if (mark == INSN_MARK_END)
			core_end_region(core);
		else
			core_reset_events(core);
		core->records_sites = mark != INSN_MARK_END && machine->output.sites;
	}
	machine->nr_intervals += machine->in_region;
	machine->nr_regions += mark == INSN_MARK_END;
	machine->in_region = mark != INSN_MARK_END;
}

/* SPDX-License-Identifier: GPL-2.0-only */
/* An interpreter for the instructions of sites and stubs, built on the kernel's decoder. */
#ifndef _JUMPSWITCH_INTERPRETER_H
#define _JUMPSWITCH_INTERPRETER_H

#include <kunit/test.h>

/**
 * struct test_code - machine code
 * @bytes:	where it is stored
 * @start:	the address that it runs at
 * @size:	its size. Execution ends on leaving it
 * @reg:	the only register that it may compare, or JUMPSWITCH_REG_RETURN
 */
struct test_code {
	const u8 *bytes;
	unsigned long start;
	size_t size;
	unsigned int reg;
};

/**
 * struct test_cpu - the state of one execution
 * @ip:		the next instruction
 * @value:	what the compared register held on entry
 * @key:	the immediate of the last compare. With @value, it gives the flags
 * @zero_regs:	the registers that have been cleared, a bit for each encoding
 * @counter:	the address of the counter that was last incremented
 * @compares:	how many compares have run,
 * @records:	how many calls of the recorder,
 * @counts:	how many increments of a counter,
 * @pops:	how many pops of the return address,
 * @accountings: and how many updates of the call depth
 */
struct test_cpu {
	unsigned long ip;
	unsigned long value;
	unsigned long key;
	unsigned int zero_regs;
	long counter;
	unsigned int compares, records, counts, pops, accountings;
};

static inline bool jumpswitch_test_is_return(unsigned int reg)
{
	return IS_ENABLED(CONFIG_JUMPSWITCH_RETURNS) && reg == JUMPSWITCH_REG_RETURN;
}

/* Run @code until it is left, with every branch predicted correctly. */
void jumpswitch_test_run(struct kunit *test, const struct test_code *code, struct test_cpu *cpu);

/*
 * Follow every path through @code, whatever the flags say. Assert that a path to
 * a target other than @miss or @expected_target has cleared @arg_mask, and that
 * the path to @expected_target has cleared no argument. Return the number of
 * paths to targets.
 */
unsigned int jumpswitch_test_speculate(struct kunit *test, const struct test_code *code,
				       struct test_cpu cpu, unsigned int arg_mask,
				       unsigned long expected_target, unsigned long miss);

#endif /* _JUMPSWITCH_INTERPRETER_H */

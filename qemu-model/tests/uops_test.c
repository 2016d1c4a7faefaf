// SPDX-License-Identifier: GPL-2.0-only
#include "assemble.h"
#include "uops.h"

static unsigned int count_block_slots(const struct block *block)
{
	const struct uop_list *list = uops_decode_block(block, &arena);
	unsigned int total = 0;

	for (unsigned int i = 0; i < list->nr_uops; i++)
		total += list->uops[i].nr_dispatch_slots;
	return total;
}

#define COUNT_SLOTS(text)	count_block_slots(ASSEMBLE_BLOCK(text))

static void test_dispatch_slots(void)
{
	CHECK_EQUAL(COUNT_SLOTS("add (%%rbx), %%rax; nopl (%%rax); mov %%rax, (%%rbx)"), 3);
	CHECK_EQUAL(COUNT_SLOTS("add %%rax, (%%rbx)"), 2);
	CHECK_EQUAL(COUNT_SLOTS("incl (%%rbx)"), 3);
	CHECK_EQUAL(COUNT_SLOTS("movl $1, 8(%%rbx)"), 1);
	CHECK_EQUAL(COUNT_SLOTS("movl $1, 8(%%rip)"), 2);
	CHECK_EQUAL(COUNT_SLOTS("shl $2, %%rax"), 1);
	CHECK_EQUAL(COUNT_SLOTS("shl %%cl, %%rax"), 3);
	CHECK_EQUAL(COUNT_SLOTS("call 9f"), 2);
}

static void test_macro_fusion(void)
{
	CHECK_EQUAL(COUNT_SLOTS("cmp %%rax, (%%rbx); je 8b"), 1);
	CHECK_EQUAL(COUNT_SLOTS("dec %%rax; jne 8b"), 1);
	CHECK_EQUAL(COUNT_SLOTS("cmpl $1, (%%rbx); je 8b"), 2);
	CHECK_EQUAL(COUNT_SLOTS("cmp %%rax, %%rbx; nop; je 8b"), 3);
	CHECK_EQUAL(uops_decode_block(ASSEMBLE_BLOCK("nop; cmp %%rax, %%rbx; je 8b"),
				      &arena)->branch_size, 3 + 2);
	CHECK_EQUAL(uops_decode_block(ASSEMBLE_BLOCK("nop"), &arena)->branch_size, 0);
}

static void test_use_of_rsp_after_push_takes_slot(void)
{
	CHECK_EQUAL(COUNT_SLOTS("mov %%rsp, %%rax; push %%rax; mov %%rsp, %%rax"), 3 + 1);
	CHECK_EQUAL(COUNT_SLOTS("mov %%rsp, %%rax; push %%rax; pop %%rax; mov %%rsp, %%rax"), 4);
}

static void check_access(const struct block *block, const struct uop *uop)
{
	CHECK_COMPARE(uop->access_index, <, block->nr_accesses);
	CHECK_EQUAL(block->accesses[uop->access_index].kind == ACCESS_STORE,
		    uop->kind == UOP_STORE);
}

/* QEMU reports any bytes that the guest executes, and truncates an instruction at a page end. */
static void test_random_bytes(void)
{
	srand(1);
	for (int i = 0; i < 20000; i++) {
		uint8_t code[15];
		size_t size = 1 + rand() % sizeof(code);
		struct block *block = arena_alloc(&arena, block_get_alloc_size(1, size));
		const struct uop_list *list;

		for (size_t byte = 0; byte < size; byte++)
			code[byte] = byte || i % 2 ? rand() : 0x0f;
		block_append_insn(block, code, size);
		address_analyse_block(block, &test_register_map, &arena);
		list = uops_decode_block(block, &arena);
		CHECK_COMPARE(list->nr_uops, <=, MAX_UOPS_PER_INSN);
		for (const struct uop *uop = list->uops; uop < list->uops + list->nr_uops; uop++) {
			if (uop->kind == UOP_LOAD || uop->kind == UOP_STORE)
				check_access(block, uop);
			for (size_t n = 0; n < sizeof(uop->sources); n++)
				CHECK_COMPARE(uop->sources[n], <=, OPERAND_NONE);
			for (size_t n = 0; n < sizeof(uop->results); n++)
				CHECK_EQUAL(uop->results[n] < OPERAND_NONE ||
					    uop->results[n] == OPERAND_DISCARD, 1);
		}
	}
}

int main(void)
{
	test_dispatch_slots();
	test_macro_fusion();
	test_use_of_rsp_after_push_takes_slot();
	test_random_bytes();
	arena_clear(&arena);
}

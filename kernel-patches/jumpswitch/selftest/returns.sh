#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Returns are promoted, and what replaces return addresses or functions still works.
# shellcheck source-path=SCRIPTDIR
. ./common.sh

TRACING=/sys/kernel/tracing
LIVEPATCH=/sys/kernel/livepatch/jumpswitch_livepatch
FUNCTION=jumpswitch_torture_echo

has_trace() {
	head -n 100 "$TRACING/trace" | grep -q "$1"
}

# expect_trace PATTERN: wait for a matching event, and let the worker see the trampoline.
expect_trace() {
	wait_for_epochs 3
	echo 0 >"$TRACING/tracing_on"
	has_trace "$1" || fail "the trace has no line that matches $1"
	: >"$TRACING/trace"
	echo 1 >"$TRACING/tracing_on"
	! has_site '[[:space:]](return_to_handler|arch_rethook_trampoline)\+0x0/' ||
		fail "a trampoline was promoted"
	check_calls
}

wait_for_promotion() {
	set_parameter relearn 1
	wait_until "$1 is promoted" has_site "^$1.*[[:space:]]return[[:space:]].*torture_callee"
}

is_transition_complete() {
	[ "$(cat "$LIVEPATCH/transition")" = 0 ]
}

expect_mitigation spec_rstack_overflow 'Safe RET.*returns promoted, registers masked'
mount -t tracefs none "$TRACING"
echo 16 >"$TRACING/buffer_size_kb"
insmod jumpswitch_torture.ko

wait_for_promotion "$FUNCTION"
echo "$FUNCTION" >"$TRACING/set_ftrace_filter"
echo function_graph >"$TRACING/current_tracer"
expect_trace "$FUNCTION.*;"
echo nop >"$TRACING/current_tracer"

wait_for_promotion "$FUNCTION"
echo "r:echo $FUNCTION" >"$TRACING/kprobe_events"
echo 1 >"$TRACING/events/kprobes/echo/enable"
expect_trace "torture_callee.* <- $FUNCTION"
echo 0 >"$TRACING/events/kprobes/echo/enable"
: >"$TRACING/kprobe_events"

insmod jumpswitch_livepatch.ko
wait_until "the live patch is applied" is_transition_complete
wait_for_promotion livepatch_echo
[ "$(cat /sys/module/jumpswitch_livepatch/parameters/has_run)" = Y ] ||
	fail "the live patch has not run"
echo 0 >"$LIVEPATCH/enabled"
wait_until "the live patch is removed" rmmod jumpswitch_livepatch 2>/dev/null

check_calls
rmmod jumpswitch_torture
check_log
echo "the graph tracer, a kretprobe and a live patch work"

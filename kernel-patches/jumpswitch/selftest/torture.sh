#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# torture.sh PATCHES FAULT_MASK [COUNTER]: torture until so many sites have been rewritten.
# COUNTER is the line of the summary that counts them.
# shellcheck source-path=SCRIPTDIR
. ./common.sh

TRACING=/sys/kernel/tracing
HOUR_MS=3600000
COUNTER=${3:-patches}

relearn() {
	[ -e unloading ] || set_parameter relearn 1
	sleep 0.3
}

# With call-depth tracking, Linux 7.3 resets when a CPU comes online, even without JumpSwitches.
is_hotplug_broken() {
	uname -r | grep -q '^7\.3\.' && grep -q Stuffing /sys/devices/system/cpu/vulnerabilities/retbleed
}

hotplug() {
	if is_hotplug_broken; then
		sleep 2
		return
	fi
	echo 0 >/sys/devices/system/cpu/cpu3/online
	sleep 1
	echo 1 >/sys/devices/system/cpu/cpu3/online
	sleep 1
}

# An address that has no name any more is in text that was freed.
check_victim_is_gone() {
	! grep -E '^(jumpswitch_)?torture_.*[[:space:]]0x[0-9a-f]*=' "$STATS/sites" ||
		fail "a site still leads into freed text"
}

is_victim_promoted() {
	has_site '[[:space:]]victim_callee'
}

modules() {
	insmod jumpswitch_victim.ko
	# Relearning would demote the victim, and leave the unloading nothing to do.
	touch unloading
	until is_victim_promoted; do
		wait_for_epochs 2
		# A site whose slots are full learns no further target.
		is_victim_promoted || set_parameter relearn 1
	done
	rmmod jumpswitch_victim
	check_victim_is_gone
	rm unloading

	! insmod jumpswitch_victim.ko fail=1 2>/dev/null || fail "a load should have failed"
	check_victim_is_gone
}

probe() {
	echo "p:torture jumpswitch_torture:$1" 2>/dev/null >"$TRACING/kprobe_events"
}

probes() {
	site=$(sed -n 's/^\(torture_call_[0-9]*+0x[0-9a-f]*\).*/\1/p' "$STATS/sites" | head -n 1)
	[ -z "$site" ] || ! probe "$site" || fail "a kprobe landed in the site at $site"

	probe torture_callee_1
	echo 1 >"$TRACING/events/kprobes/torture/enable"
	sleep 1
	echo 0 >"$TRACING/events/kprobes/torture/enable"
	: >"$TRACING/kprobe_events"

	echo 'torture_callee_2' 'torture_tail_3' >"$TRACING/set_ftrace_filter"
	echo function >"$TRACING/current_tracer"
	sleep 1
	echo nop >"$TRACING/current_tracer"
}

bpf() {
	./filters classic 0 2 20
	./filters extended 0 3 80
}

seccomp() {
	./verdicts >/dev/null
}

# Each of these runs at least once, and a failure of one stops all.
repeat() {
	trap 'touch stop' EXIT
	"$1"
	until [ -e stop ]; do
		"$1"
	done
}

# With nothing learned, the arena holds only what it held at boot.
get_baseline_stub_bytes() {
	set_parameter epoch_ms "$HOUR_MS"
	set_parameter relearn 1
	wait_until "the commit is complete" total_is commit_pending -eq 0
	get_total stub_bytes
}

mount -t tracefs none "$TRACING"
before=$(get_baseline_stub_bytes)
patches=$(($(get_total "$COUNTER") + $1))

set_parameter sabotage "$2"
set_parameter epoch_ms 1
insmod jumpswitch_torture.ko

jobs=
for stressor in relearn hotplug modules probes bpf seccomp; do
	repeat "$stressor" &
	jobs="$jobs $!"
done

until [ -e stop ] || [ "$(get_total "$COUNTER")" -ge "$patches" ]; do
	check_calls
	sleep 0.5
done
touch stop
for job in $jobs; do
	wait "$job"
done

check_calls
[ "$(cat "$TORTURE/bad_unwinds")" = 0 ] || fail "a stub could not be unwound"
rounds=$(cat "$TORTURE/rounds")
rmmod jumpswitch_torture

# Only init and this shell are left, and each CPU may hold on to one more mm.
sleep 2
[ "$(get_total instances)" -le 6 ] || fail "$(get_total instances) instances are left"

# Sites that found no room for a stub must get one now.
set_parameter sabotage 0
after=$(get_baseline_stub_bytes)
[ "$after" = "$before" ] || fail "the arena holds $after bytes, and held $before"
check_log
echo "$(get_total "$COUNTER") $COUNTER, $rounds rounds of calls, $(get_total failures) failed allocations"

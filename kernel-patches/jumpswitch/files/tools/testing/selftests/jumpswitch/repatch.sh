#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Repatch the torture module's sites while they run, and check that no branch goes wrong.

KSFT_SKIP=4
PATCH_COUNT=1000
SUMMARY=/sys/kernel/debug/jumpswitch/summary
PARAMETERS=/sys/module/jumpswitch/parameters
TORTURE=/sys/module/jumpswitch_torture/parameters

skip() {
	echo "1..0 # SKIP $1"
	exit "$KSFT_SKIP"
}

get_patch_count() {
	sed -n 's/^patches //p' "$SUMMARY"
}

# expect_zero TEST_NUMBER COUNTER
expect_zero() {
	count=$(cat "$TORTURE/$2")
	if [ "$count" = 0 ]; then
		echo "ok $1 $2"
	else
		echo "not ok $1 $2 # got $count"
		status=1
	fi
}

echo "TAP version 13"
[ -r "$SUMMARY" ] || skip "cannot read $SUMMARY"
[ "$(cat "$PARAMETERS/mode")" != off ] || skip "JumpSwitches are off"
[ -d "$TORTURE" ] || modprobe jumpswitch_torture || skip "cannot load jumpswitch_torture"

epoch_ms=$(cat "$PARAMETERS/epoch_ms")
trap 'echo "$epoch_ms" >"$PARAMETERS/epoch_ms"; rmmod jumpswitch_torture' EXIT
trap 'exit 1' INT TERM
echo 1 >"$PARAMETERS/epoch_ms"

final_count=$(($(get_patch_count) + PATCH_COUNT))
while [ "$(get_patch_count)" -lt "$final_count" ]; do
	echo 1 >"$PARAMETERS/relearn"
	sleep 0.3
done

status=0
echo "1..2"
expect_zero 1 wrong_calls
expect_zero 2 bad_unwinds
exit "$status"

#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# kCFI reports each call to a function of the wrong type, even after that function is promoted.
# shellcheck source-path=SCRIPTDIR
. ./common.sh

call_count=0

# LKDTM makes one call of the right type and one of the wrong type, from the same site.
provoke_failure() {
	dmesg -c >/dev/null
	echo CFI_FORWARD_PROTO >/sys/kernel/debug/provoke-crash/DIRECT
	call_count=$((call_count + 1))
	failures=$(dmesg | grep -c 'CFI failure at') || true
	[ "$failures" = 1 ] || fail "call $call_count: expected 1 CFI failure, got $failures"
	dmesg | grep -q 'CFI failure at lkdtm_indirect_call.*target: lkdtm_increment_int' ||
		fail "call $call_count: the CFI failure is not LKDTM's"
}

provoke_until_promoted() {
	provoke_failure
	has_site '^lkdtm_indirect_call.*[[:space:]]lkdtm_increment_int'
}

check_log
dmesg -n 1
wait_until "the function of the wrong type is promoted" provoke_until_promoted
wait_for_epochs 2
provoke_failure
echo "all $call_count calls of the wrong type were reported, also after promotion"

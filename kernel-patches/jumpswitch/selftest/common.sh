#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# What the guest's test scripts share. Each ends with status 0 only if it passed.

STATS=/sys/kernel/debug/jumpswitch
PARAMETERS=/sys/module/jumpswitch/parameters
TORTURE=/sys/module/jumpswitch_torture/parameters

fail() {
	echo "FAIL: $*"
	exit 1
}

set_parameter() {
	echo "$2" >"$PARAMETERS/$1"
}

get_total() {
	sed -n "s/^$1 //p" "$STATS/summary"
}

# On a Zen without new microcode, Linux logs a warning about SRSO.
check_log() {
	if dmesg | grep -v 'Speculative Return Stack Overflow: ' |
		grep -E -m1 -A40 'WARNING:|BUG:| stall|FAILED, .* W\+X'; then
		fail "the kernel log has a warning"
	fi
}

# expect_mitigation VULNERABILITY PATTERN
expect_mitigation() {
	state=$(cat "/sys/devices/system/cpu/vulnerabilities/$1")
	echo "$state" | grep -qE "$2" || fail "$1 reads \"$state\", and not \"$2\""
}

# wait_until DESCRIPTION COMMAND...: fail unless COMMAND succeeds within 600 attempts.
wait_until() {
	description=$1
	shift
	attempts=600
	until "$@"; do
		attempts=$((attempts - 1))
		[ "$attempts" -gt 0 ] || fail "timeout waiting until $description"
		sleep 0.1
	done
}

# total_is NAME OPERATOR VALUE: compare a counter in the summary, as test(1) does.
total_is() {
	test "$(get_total "$1")" "$2" "$3"
}

wait_for_epochs() {
	last_epoch=$(($(get_total epochs) + $1))
	wait_until "epoch $last_epoch" total_is epochs -ge "$last_epoch"
}

# has_site PATTERN: whether a line of the sites file matches.
has_site() {
	grep -qE "$1" "$STATS/sites"
}

check_calls() {
	[ "$(cat "$TORTURE/wrong_calls")" = 0 ] || fail "a site called the wrong function"
}

#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Boot ./bzImage by kexec while every site is learning. The new kernel runs this script again.
# shellcheck source-path=SCRIPTDIR
. ./common.sh

MARKER=AFTER_KEXEC=1

if grep -q "$MARKER" /proc/cmdline; then
	check_log
	echo "the second kernel runs"
	exit
fi

total_is sites -gt 0 || fail "JumpSwitches are off"
set_parameter relearn 1
./kexec bzImage "$(cat /proc/cmdline) $MARKER"
fail "kexec returned"

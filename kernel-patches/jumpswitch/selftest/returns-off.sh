#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Without safe RET, jumpswitch.returns=Y is declined with a reason.
# shellcheck source-path=SCRIPTDIR
. ./common.sh

reason=$(dmesg | grep 'jumpswitch: returns off: ') || fail "the log gives no reason"
[ "$(cat "$PARAMETERS/returns")" = N ] || fail "the parameter returns does not read N"
wait_for_epochs 2
total_is returns -eq 0 || fail "$(get_total returns) returns were patched"
echo "$reason"

# SPDX-License-Identifier: GPL-2.0-only

TEST_PROGS := repatch.sh

include ../lib.mk

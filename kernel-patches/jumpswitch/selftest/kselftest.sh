#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
# Run the test that the series adds to tools/testing/selftests/.

insmod jumpswitch_torture.ko
sh repatch.sh

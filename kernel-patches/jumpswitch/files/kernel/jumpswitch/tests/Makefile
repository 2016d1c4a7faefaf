# SPDX-License-Identifier: GPL-2.0-only

obj-y				+= interpreter.o policy_test.o site_test.o stub_test.o
obj-m				+= jumpswitch_torture.o jumpswitch_victim.o
ifdef CONFIG_LIVEPATCH
obj-m				+= jumpswitch_livepatch.o
endif

jumpswitch_livepatch-y		:= livepatch.o
jumpswitch_torture-y		:= torture.o
jumpswitch_victim-y		:= victim.o

# SPDX-License-Identifier: GPL-2.0-only

# The user supplies driver.o_shipped, a host program that defines bench_run_driver().
obj-y := main.o modes.o sites.o environment.o return_thunks.o uaccess.o driver.o
obj-y += file_paths.o network_paths.o filter_paths.o filters.o

# The JumpSwitch series' own code, unchanged, in the environment of compat.h
obj-y += $(addprefix ../../kernel/jumpswitch/, emit.o site.o thunks.o)
obj-y += $(addprefix ../../../../kernel/jumpswitch/, arena.o learn.o policy.o stub.o)
obj-y += ../../lib/retpoline.o

ccflags-y := -include $(srctree)/$(src)/compat.h
ccflags-y += -I $(srctree)/kernel/jumpswitch -I $(srctree)/arch/x86/kernel/jumpswitch
asflags-y := -DCONFIG_RETPOLINE

# With the default arena of kernel/jumpswitch/Kconfig
subdir-asflags-y := -DCONFIG_JUMPSWITCH_RETURNS -DCONFIG_JUMPSWITCH_ARENA_KB=1024
subdir-ccflags-y := $(subdir-asflags-y)

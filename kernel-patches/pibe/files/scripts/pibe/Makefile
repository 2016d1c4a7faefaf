# SPDX-License-Identifier: GPL-2.0-only
#
# The pass plugin. "make LLVM=1 PIBE_PROFILE=file" builds it, and loads it into
# the link of vmlinux.o, where it finds the profile in the environment.

pibe-source := $(dir $(lastword $(MAKEFILE_LIST)))
pibe-plugin ?= scripts/pibe/pibe.so
pibe-llvm   := $(filter %/,$(LLVM))llvm-config$(filter -%,$(LLVM))

$(pibe-plugin): $(wildcard $(pibe-source)*.cpp $(pibe-source)*.hpp)
	@mkdir -p $(@D)
	$(Q)printf '#include "%s"\n' $(filter %.cpp,$^) | \
		$(HOSTCXX) -isystem $$($(pibe-llvm) --includedir) $$($(pibe-llvm) --cxxflags) \
			   -std=c++23 -Wall -Wno-deprecated-declarations -shared -fPIC -xc++ - -o $@

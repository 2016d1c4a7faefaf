# SPDX-License-Identifier: GPL-2.0-only
# Compile unit.c COUNT times, and check each object against the first.
# Optimising would add only user time, which is most of what the model has to emulate.

JOBS := $(shell seq $(COUNT))

.PHONY: all $(JOBS)

all: $(JOBS)
	@echo objects: $(words $^)

$(JOBS):
	gcc -c unit.c -o $@.o
	cmp $@.o reference.o
	rm $@.o

reference.o:
	gcc -c unit.c -o $@

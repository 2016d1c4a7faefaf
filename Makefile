# Targets run `setup` first if they need it.

BIN := .venv/bin
SCRIPTS := grep -rlZE '^\#!(/usr)?/bin/(env )?(ba)?sh' --exclude='*.py' --exclude='*.pyc' \
	.ci images kernel-patches qemu-model tests workloads
# Run test files in name order, so that the slow tests in tests/boot start early.
PYTEST := $(BIN)/pytest --numprocesses auto --dist loadfile --no-loadscope-reorder
LOCK := .tools/bin/uv pip compile --quiet --system-certs --generate-hashes --no-header \
	--upgrade --only-binary :all: --python-platform x86_64-manylinux_2_36

.PHONY: help setup reproduce reproduce-gem5 reproduce-pibe test-unit test test-full lint bench series lock

help:
	@echo 'make setup           install what the lab needs; the command is $(BIN)/jumpswitch'
	@echo "make reproduce       run the paper's evaluation; ARGS go to 'jumpswitch run'"
	@echo 'make reproduce-gem5  a part of it under your gem5, beside the model'
	@echo "make reproduce-pibe  PIBE's evaluation, and JumpSwitches beside it"
	@echo 'make test-unit       the quick tests, which download and boot nothing'
	@echo 'make test            lint, then the tests that CI runs; ARGS go to pytest'
	@echo 'make test-full       lint, then every test'
	@echo 'make lint            ruff, mypy, import-linter, shellcheck and checkpatch'
	@echo "make bench           measure the lab's own speed"
	@echo 'make series          export the kernel patches to out/series/, for git am'
	@echo 'make lock            write requirements/ again from pyproject.toml'

setup:
	@images/ansible/setup.sh

reproduce: setup
	$(BIN)/jumpswitch run paper $(if $(findstring --engine,$(ARGS)),,--engine model,auto) $(ARGS)
	@echo 'For cycles and predictor counters from gem5: make reproduce-gem5 (see docs/gem5.md)'

reproduce-gem5: setup
	$(BIN)/jumpswitch run gem5 --engine gem5,model $(ARGS)

reproduce-pibe: setup
	$(BIN)/jumpswitch run pibe --engine model $(ARGS)
	$(BIN)/jumpswitch audit pibe-hardened

test-unit: setup
	$(PYTEST) -m 'not guest and not integration' $(ARGS)

test: lint
	$(PYTEST) $(ARGS)

test-full: lint
	JUMPSWITCH_SLOW=1 $(PYTEST) $(ARGS)

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(SCRIPTS) | xargs -0 shellcheck
	$(BIN)/python -m jumpswitch.kernel.checkpatch

bench: setup
	$(BIN)/python -m jumpswitch.bench $(ARGS)

series: setup
	rm -rf out/series
	$(BIN)/python -m jumpswitch.kernel.series out/series

lock: setup
	$(LOCK) --group bootstrap -o requirements/bootstrap.txt
	$(LOCK) pyproject.toml --group dev -o requirements/lab.txt

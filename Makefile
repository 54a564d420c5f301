# Each target installs what it needs into .venv. It needs Python 3.11 or later and a C compiler.
PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)
RUN := $(VENV)/bin/python
PIP := $(RUN) -m pip --quiet
# -P keeps the source folder, which has no compiled kernels, off the import path.
PYTEST := $(RUN) -P -m pytest
# Warnings fail the build in CI, but never a user's first try on another compiler.
STRICT := $(if $(CI),-Csetup-args=-Dwerror=true)
ON_GPU := $(addprefix tests/,backends/cpu/test_arbiter.py core/test_sums.py \
	estimator/test_estimator.py fit/test_lloyd.py input/test_input.py)
C_FILES := $(wildcard csrc/*.[ch] csrc/*/*.[ch] csrc/*/*/*.h csrc/*/*/*/*.h csrc/cuda/* tests/*.h)

.PHONY: demo test lint format bench microbench test-slow test-sanitized test-sanitized-quick \
	test-no-openmp test-avx512 test-neon test-install test-wheel test-clang test-gpu test-postgres \
	test-windows test-macos

demo: $(VENV)/installed
	$(RUN) examples/demo.py

# Idle OpenMP threads must sleep, or they would spin on the other test process's core.
test: lint
	OMP_WAIT_POLICY=passive $(PYTEST) -q -n 2 --dist loadfile
	bash tests/variant.sh sanitized-quick

lint: $(VENV)/installed $(VENV)/group-test $(VENV)/group-lint
	$(RUN) -m ruff check
	$(RUN) -m ruff format --check
	$(RUN) -m mypy
	$(VENV)/bin/clang-format --dry-run --Werror $(C_FILES)

format: $(VENV)/group-lint
	$(RUN) -m ruff check --fix --exit-zero --quiet
	$(RUN) -m ruff format
	$(VENV)/bin/clang-format -i $(C_FILES)

# For example: make bench ARGS="predict --workloads sift noise"
bench: $(VENV)/installed $(VENV)/group-test $(VENV)/group-bench
	$(RUN) -m bench $(ARGS)

microbench: $(VENV)/installed $(VENV)/group-test $(VENV)/group-bench
	$(PYTEST) bench/test_kernels.py

test-slow: $(VENV)/installed $(VENV)/group-test $(VENV)/group-users
	$(PYTEST) -q -m slow

# The tests start a server of their own, from the PostgreSQL that is installed.
test-postgres: $(VENV)/installed $(VENV)/group-test $(VENV)/group-postgres
	$(PYTEST) -q -m postgres tests/export

# The GPU's own tests, and then the hard cases with every estimator on it.
test-gpu: $(VENV)/installed $(VENV)/group-test
	$(PIP) install --no-build-isolation --editable ".[cuda]" -Cbuild-dir=build/dev
	$(PYTEST) -q -m '' tests/backends/cuda/test_gpu.py
	$(PYTEST) -q --gpu $(ON_GPU)

# These build the kernels another way, and test that build.
test-sanitized test-sanitized-quick test-no-openmp test-avx512 test-neon test-install test-wheel \
		test-clang test-macos: $(VENV)/installed $(VENV)/group-test
	bash tests/variant.sh $(@:test-%=%) $(ARGS)

test-windows: $(VENV)/installed $(VENV)/group-test
	bash tests/windows.sh $(ARGS)

$(RUN):
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --upgrade pip

$(VENV)/group-%: pyproject.toml | $(RUN)
	$(PIP) install --group $*
	@touch $@

# An editable install: importing the package rebuilds whatever has changed.
$(VENV)/installed: $(VENV)/group-build
	$(PIP) install --no-build-isolation --editable . -Cbuild-dir=build/dev $(STRICT)
	@touch $@

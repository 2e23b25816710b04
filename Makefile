PYTHON ?= python3
# More test processes than cores, because many tests wait for a server.
PROCESSES ?= 4
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test faults lint install browser constraints

demo: install
	$(BIN)/probbot demo

install: .venv/.installed

test: .venv/.installed-dev browser
	$(BIN)/python -m tests.preload_kernels
	$(BIN)/pytest --numprocesses $(PROCESSES) --dist worksteal $(ARGS)

faults: .venv/.installed-dev
	$(BIN)/pytest tests/faults/long_run.py $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Debian and Ubuntu ship Python without ensurepip, so the system's pip is the second choice.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("probbot needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { $(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python $(BIN)/python install pip; }

# The warm-up compiles the engine's kernels, so that the first real run starts at once.
.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	$(BIN)/probbot demo --warm-up
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) --editable '.[dev]'
	@touch $@

browser:
	@if command -v chromium || command -v chromium-browser || command -v google-chrome; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get && apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium; then :; \
	else echo "No chromium on the PATH: the browser tests will be skipped (and fail if CI=true)." >&2; \
	fi >/dev/null

# Pins the newest versions that pyproject.toml allows, for every supported Python and system.
constraints: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --quiet --extra dev --universal --python-version 3.11 \
		--upgrade --no-header --no-annotate --output-file constraints.txt

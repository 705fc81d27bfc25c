# Needs make, and the Python that .python-version names. All else goes into .venv, at the versions in locks/.
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
SOURCES := $(shell find partpose/services -name '*.py')

.PHONY: demo serve test test-server test-vision test-others lint lock

demo: .venv/base.done .venv/kernels.done
	$(BIN)/partpose demo

serve: .venv/base.done .venv/kernels.done
	$(BIN)/partpose serve

test: .venv/dev.done .venv/kernels.done
	$(BIN)/partpose compile
	$(if $(TESTS),$(BIN)/pytest $(TESTS),$(MAKE) --no-print-directory --keep-going --jobs 3 test-server test-vision test-others)

# The server's tests mostly wait, for processes and leases, so the others run beside them and give way.
VISION := tests/depth tests/recognise tests/stereo
IN_ONE_PIECE = @report=$$($(1) 2>&1); status=$$?; printf '\n%s\n' "$$report"; exit $$status

test-server:
	$(call IN_ONE_PIECE,$(BIN)/pytest tests/server)

test-vision:
	$(call IN_ONE_PIECE,nice -n 10 $(BIN)/pytest $(VISION))

test-others:
	nice -n 10 $(BIN)/pytest $(addprefix --ignore=,tests/server $(VISION))

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. The locks hold for every platform, and name no package index.
LOCK := uv pip compile --quiet --universal --upgrade --python-version $(VERSION) --no-annotate --custom-compile-command 'make lock' pyproject.toml
lock:
	$(LOCK) --extra open3d --extra dev --output-file locks/dev.txt
	$(LOCK) --constraint locks/dev.txt --extra open3d --output-file locks/image.txt
	$(LOCK) --constraint locks/dev.txt --output-file locks/base.txt

$(BIN)/python$(VERSION):
	@$(PYTHON) -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' || { echo 'Needs Python $(VERSION): make PYTHON=/path/to/python$(VERSION)'; exit 1; }
	@$(PYTHON) -c 'import platform, sys; v, _, cpu = platform.mac_ver(); sys.exit("Needs macOS 15 or later on Apple silicon. Use Docker on this Mac." if v and (cpu != "arm64" or int(v.split(".")[0]) < 15) else 0)'
	$(PYTHON) -m venv --clear .venv

.venv/%.done: locks/%.txt pyproject.toml | $(BIN)/python$(VERSION)
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --requirement $< --editable .
	touch $@

# numba does not notice a change to a kernel that another file calls, so any change drops all compiled code.
.venv/kernels.done: $(SOURCES) | $(BIN)/python$(VERSION)
	find partpose $(wildcard $(NUMBA_CACHE_DIR)) -name '*.nb[ic]' -delete
	touch $@

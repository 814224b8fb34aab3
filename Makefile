# `make run` and `make test` need only Python 3.11, 3.12 or 3.13. QT=pyqt6 takes the newest napari.
QT ?= pyqt5
PYTHON ?= $(shell for name in python3 python3.13 python3.12 python3.11; do \
	$$name -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null && break; done; echo $$name)
VENV ?= .venv$(if $(filter pyqt5,$(QT)),,-$(QT))
BIN := $(VENV)/bin
# Tests get a screen of their own on Linux, so that they do not take the keyboard from the desktop.
SCREEN := $(if $(filter Linux,$(shell uname)),xvfb-run -a -s "-screen 0 1366x768x24")

.PHONY: run test quick lint

run: $(VENV)/compiled
	scripts/system-libraries
	$(BIN)/polypcad view $(FILES)

test quick: $(VENV)/compiled
	scripts/system-libraries xvfb xauth
	$(SCREEN) $(BIN)/pytest --numprocesses 2 --dist loadgroup $(if $(filter quick,$@),-m "not slow") $(TESTS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[$(QT),dev,dask,evaluate]'
	touch $@

# numba notices a change in a kernel's own file, but not in a kernel that it calls.
$(VENV)/compiled: $(VENV)/installed $(shell grep -rl --include='*.py' 'parallel.compiled' napari_polypcad)
	find napari_polypcad -name '*.nb[ic]' -delete
	$(BIN)/polypcad compile
	touch $@

# `make run` and `make test` need only Python 3.11 or later. QT=pyqt6 takes the newest napari.
QT ?= pyqt5
PYTHON ?= python3
VENV ?= .venv$(if $(filter pyqt5,$(QT)),,-$(QT))
BIN := $(VENV)/bin
# Tests get a screen of their own on Linux, so that they do not take the keyboard from the desktop.
SCREEN := $(if $(filter Linux,$(shell uname)),xvfb-run -a -s "-screen 0 1366x768x24")

.PHONY: run test lint

run: $(VENV)/compiled
	scripts/system-libraries
	$(BIN)/polypcad view $(FILES)

test: $(VENV)/compiled
	scripts/system-libraries xvfb xauth
	$(SCREEN) $(BIN)/pytest $(TESTS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[$(QT),dev,dask,evaluate]'
	touch $@

# numba notices a change in a kernel's own file, but not in a kernel that it calls.
$(VENV)/compiled: $(VENV)/installed $(wildcard napari_polypcad/parallel/compiled.py napari_polypcad/ct/*.py napari_polypcad/ct/*/*.py)
	find napari_polypcad -name '*.nb[ic]' -delete
	touch $@

PYTHON ?= python3
BIN := .venv/bin

SMALL_BACKBONE := google/bert_uncased_L-2_H-128_A-2
SITE := -c "import sysconfig; print(sysconfig.get_path('purelib'))"
PIP_INSTALL = $(BIN)/pip --python "$$python" install --quiet --no-deps --no-compile

.PHONY: demo test lint pytest wheel-check git-check setup

demo: setup
	$(BIN)/acclimate demo

test: lint pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: setup
	$(BIN)/pytest -n 2

wheel-check: INSTALL = $(BIN)/python -m build --quiet --wheel --outdir "$$scratch/dist"; \
	$(PIP_INSTALL) --no-index "$$scratch"/dist/*.whl
git-check: INSTALL = $(PIP_INSTALL) "git+file://$(CURDIR)"

# Each installs the package in a new environment, and runs the demo from an empty folder. That environment borrows the
# dependencies of .venv through a .pth file. Python does not read the .pth files of a folder added that way, so the
# checkout is out of its reach. The diff shows that every file came along: the sample, the templates and py.typed.
# git-check installs the last commit, so it fails while src/ has changes that are not committed.
wheel-check git-check: setup
	set -eu; unset PYTHONPATH; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	$(BIN)/python -m venv --without-pip "$$scratch/env"; python="$$scratch/env/bin/python"; \
	$(INSTALL); \
	site=$$("$$python" $(SITE)); $(BIN)/python $(SITE) > "$$site/borrowed.pth"; \
	diff --recursive --exclude __pycache__ src/acclimate "$$site/acclimate"; \
	mkdir "$$scratch/empty"; cd "$$scratch/empty"; \
	test "$$("$$python" -c 'import acclimate; print(*acclimate.__path__)')" = "$$site/acclimate"; \
	"$$scratch/env/bin/acclimate" demo --backbone $(SMALL_BACKBONE)

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

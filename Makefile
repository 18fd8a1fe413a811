# For a machine without ROS. On a robot, see docs/install.md.
# The ROS wheels lag behind the newest Python, so the one in .python-version comes first.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin

.PHONY: setup demo test lint

setup: .venv/.ready

.venv/.ready: setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e '.[ros,demo,test,dev]'
	touch $@

demo: setup
	$(BIN)/rsa-depth demo

test: setup
	$(BIN)/python -m pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

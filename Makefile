PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest

.PHONY: demo test test-lowest lint

demo: .venv/.installed
	$(BIN)/python tools/train.py configs/demo.yaml method=finetune regularizers=none
	$(BIN)/python tools/train.py configs/demo.yaml

test: .venv/.installed-dev
	$(BIN)/python -m pytest

# The second install adds the newest test tools, and keeps what the first one chose.
test-lowest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --python $(LOWEST) --resolution lowest-direct -e ".[onnx,pytorchvideo,serve,tensorboard]"
	$(BIN)/uv pip install --python $(LOWEST) -e ".[dev]"
	HF_HUB_CACHE=$(LOWEST)/hub $(LOWEST)/bin/python -c "import timm; timm.create_model('resnet18.a1_in1k', True)"
	$(LOWEST)/bin/python -m pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pymarkdown scan *.md docs

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@ .venv/.installed

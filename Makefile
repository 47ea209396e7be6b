# onnxruntime and h5py have no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed
DATA ?= $(FEWSHOT_TEST_DATA)

# A variable becomes a flag only when given on the command line, and reaches the shell as plain text.
quote = '$(subst ','\'',$(1))'
flag = $(if $(filter command line,$(origin $(2))),--$(1) $(call quote,$(value $(2))))
LUIGI = $(BIN)/luigi --module tasks
FLAGS = $(call flag,videos,VIDEOS) $(call flag,split,SPLIT) $(call flag,workdir,WORKDIR) $(ARGS)

.PHONY: help install config demo features tables finetune kinetics100 status prune scheduler settings test lint bench

help: ## List the commands
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' Makefile
	@echo 'Options: VIDEOS=DIR SPLIT=NAME|DIR WORKDIR=DIR ARGS="--frames 8 ..."'

install: $(INSTALLED) ## Create .venv and install into it; every other command does this first

$(INSTALLED): pyproject.toml .python-version
	$(if $(shell command -v $(PYTHON)),,$(error There is no $(PYTHON). Install it, or name it with PYTHON=))
	$(PYTHON) -m venv .venv
	@test "$$($(BIN)/python -V)" = "$$($(PYTHON) -V)" || { echo "Another Python made .venv. Delete that folder."; exit 1; }
	$(BIN)/python -m pip install --quiet --editable '.[dev]' --config-settings editable_mode=compat
	@touch $@

# Luigi parses luigi.cfg before any of our code runs, and answers a bad one with a traceback.
config: install
	@$(BIN)/python -m pipeline.interface.config_syntax

demo: config ## Run both stages on generated videos
	$(LUIGI) EvaluateAll --demo $(FLAGS)

features: config ## Stage 1: cache the features of VIDEOS
	$(LUIGI) ExtractFeatures $(FLAGS)

tables: config ## Stage 2: train, evaluate, and write every table and the report
	$(LUIGI) EvaluateAll $(FLAGS)

finetune: config ## Build the fine-tuned caches behind four rows of Table 1
	$(LUIGI) FineTune $(FLAGS)

kinetics100: config ## Download Kinetics-100's clips into VIDEOS
	$(LUIGI) DownloadKinetics $(FLAGS)

status: config ## Show what the work folder holds
	$(LUIGI) ShowWorkdir $(FLAGS)

prune: config ## List what can be removed; ARGS=--yes removes it
	$(LUIGI) Prune $(FLAGS)

# luigid keeps its state as a pickle. A path that cannot exist turns that off; the work folder has the truth.
scheduler: config ## Start Luigi's central scheduler on 127.0.0.1:8082
	$(BIN)/luigid --address 127.0.0.1 --state-path /dev/null/none $(ARGS)

settings: install ## Write luigi.cfg afresh from the settings in the code; this discards your edits to it
	$(BIN)/python -m pipeline.interface.config_template > luigi.cfg.new && mv luigi.cfg.new luigi.cfg

# Whole files go to each process, so that a file's fixtures are built once.
test: install ## Run the tests
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: install ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install ## Time everything beside its baseline; DATA=DIR names the real clips
	$(BIN)/python -m benchmarks --data $(call quote,$(DATA)) $(ARGS)

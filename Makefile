# Every target installs what it needs into .venv. Only Python 3.11+ and make must be there already.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable
# On Linux, PyPI's torch brings gigabytes of CUDA. Without a GPU the CPU build is installed first: from wherever pip
# is set up to look, or else from PyTorch's own index.
CPU_TORCH := $(BIN)/python -m pip install --quiet $(PIP_FLAGS) --no-deps "$$(grep '^torch==' constraints.txt)+cpu"
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1
LOWEST := .venv-lowest
LIBRARIES := .venv-libraries
AUTOGLUON := .venv-autogluon
ADD := -m pip install --quiet --no-compile --requirement
# Those libraries warn when they are imported, and some bring pytest plug-ins.
TEST_LIBRARIES := -m pytest -W ignore --disable-plugin-autoload
SITE := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
# $(call layer,NEW,OLD) makes a virtual environment that also sees the packages of another.
layer = $(BIN)/python -m venv --clear --without-pip $(1) && \
	echo "import site; site.addsitedir('$$($(2)/bin/python $(SITE))')" > "$$($(1)/bin/python $(SITE))/below.pth"

.PHONY: demo install install-lowest test test-browser test-libraries test-light-libraries test-lowest \
	lint bench bench-libraries reproduce clean

demo: .venv/.plain
	$(BIN)/stresscast demo

install: .venv/.everything

install-lowest: $(LOWEST)/.installed

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test-browser: install
	$(BIN)/pytest -m browser tests/pages

# Every library's models, from real installs. It downloads the weights of Chronos-2 and TimesFM.
test-libraries: $(LIBRARIES)/.neural $(AUTOGLUON)/.installed
	$(LIBRARIES)/bin/python $(TEST_LIBRARIES) tests/libraries --ignore tests/libraries/test_autogluon.py
	$(AUTOGLUON)/bin/python $(TEST_LIBRARIES) tests/libraries/test_autogluon.py

# The part of that which CI has time for.
test-light-libraries: $(LIBRARIES)/.light
	$(LIBRARIES)/bin/python $(TEST_LIBRARIES) \
		$(patsubst %,tests/libraries/test_%.py,darts gluonts sktime statsforecast time_series_library)

# The demo and the numeric tests at the lower bounds of pyproject.toml, and sealed batches between the two ends.
# ONLY="evaluator formats" names the folders of numeric tests.
test-lowest: install-lowest .venv/.plain
	$(LOWEST)/bin/stresscast demo > /dev/null
	$(LOWEST)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m "not reproduction" \
		$(addprefix tests/,lowest $(or $(ONLY),channels evaluator formats generators statistical))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# make bench ONLY="service evaluator" runs just those. Both sides of every ratio get one thread.
bench: install
	$(ONE_THREAD) $(BIN)/python -m benchmarks $(ONLY)

# The benchmark `adapters` measures the libraries that are installed, and here there are more of them.
bench-libraries: $(LIBRARIES)/.neural
	$(ONE_THREAD) $(LIBRARIES)/bin/python -m benchmarks adapters

# The papers' tables that need real weights or long training.
reproduce: install
	$(BIN)/pytest -m reproduction --capture no

# The secrets of docker-compose.yml. An existing file is never replaced.
.env:
	umask 077 && for name in OWNER_PASSWORD API_PASSWORD WORKER_PASSWORD REDIS_PASSWORD STRESSCAST_ADMIN_TOKEN; do \
		echo "$$name=$$($(PYTHON) -c 'import secrets; print(secrets.token_hex(32))')"; \
	done > $@

clean:
	rm -rf .venv $(LOWEST) $(LIBRARIES) $(AUTOGLUON) dist .*_cache .hypothesis

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.plain: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.everything: pyproject.toml constraints.txt | $(BIN)/python
	if [ "$$(uname)" = Linux ] && ! nvidia-smi --list-gpus > /dev/null 2>&1; then \
		$(CPU_TORCH) 2> /dev/null || $(CPU_TORCH) --index-url https://download.pytorch.org/whl/cpu; \
	fi
	$(INSTALL) ".[torch,foundation,dev]"
	touch .venv/.plain $@

$(LOWEST)/.installed: pyproject.toml constraints.txt tests/lowest/requirements.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) tests/lowest/requirements.py > $(LOWEST)/requirements.txt
	$(LOWEST)/bin/python -m pip install --quiet --no-compile --requirement $(LOWEST)/requirements.txt --editable .
	touch $@

$(LIBRARIES)/.light: .venv/.everything tests/libraries/requirements/light.txt
	$(call layer,$(LIBRARIES),.venv)
	$(LIBRARIES)/bin/python $(ADD) tests/libraries/requirements/light.txt --no-deps
	touch $@

$(LIBRARIES)/.neural: $(LIBRARIES)/.light tests/libraries/requirements/neural.txt
	$(LIBRARIES)/bin/python $(ADD) tests/libraries/requirements/neural.txt --constraint constraints.txt
	touch $@

$(AUTOGLUON)/.installed: $(LIBRARIES)/.neural tests/libraries/requirements/autogluon.txt
	$(call layer,$(AUTOGLUON),$(LIBRARIES))
	$(AUTOGLUON)/bin/python $(ADD) tests/libraries/requirements/autogluon.txt "$$(grep '^torch==' constraints.txt)"
	touch $@

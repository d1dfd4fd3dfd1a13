PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
TRITON := .venv/triton/pytriton/tritonserver

.PHONY: install triton validators cluster demo test lint stubs bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; set PYTHON.")'
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[all,dev]'
	touch $@

triton: .venv/bin/tritonserver

# Only the programs in NVIDIA's wheel are wanted, and not its pin of numpy.
.venv/bin/tritonserver: | .venv/installed
	$(INSTALL) --no-deps --upgrade --target .venv/triton nvidia-pytriton==0.7.0
	version=$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_python_version())') && \
	  cp $(TRITON)/python_backend_stubs/$$version/* $(TRITON)/backends/python/
	ln -sf $(abspath $(TRITON))/bin/tritonserver $@

validators: .venv/validators/bin/grpcurl

# The programs with which the tests check deploy/ and the manual.
.venv/validators/bin/grpcurl: | .venv/installed
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv/validators --channel conda-forge \
	  docker-compose etcd grpcurl kubernetes-client=1.34 kubernetes-server=1.34

cluster: install triton
	@$(BIN)/python scripts/cluster.py $(ARGS)

demo: install
	$(BIN)/python -m examples.demo $(ARGS)

test: install
	$(BIN)/python -m pytest --numprocesses 3 --dist loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m scripts.make_stubs --check

stubs: install
	$(BIN)/python -m scripts.make_stubs
	$(BIN)/python -m scripts.make_method_reference
	$(BIN)/python -m scripts.make_api_reference

bench: install
	$(INSTALL) --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed $(ARGS)

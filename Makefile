# Tests and benchmarks compile, and never ask a package maker's index for a wheel.
export HPCBUILD_NO_PREBUILT = 1
PYTHON ?= python3
BIN := .venv/bin
# The benchmarks and GPU checks need an env with a CUDA torch. The default is the one that `make demo` makes.
TORCH_PYTHON ?= $(CURDIR)/.demo/env/bin/python
BENCH ?=
# Package names and options; see `python -m benchmarks.gauntlet --help`.
GAUNTLET ?=
SEEDS ?= 500

.PHONY: demo test test-slow test-newer-slurm test-nfs test-staleness test-gpu gauntlet lint docs bench clean

$(BIN)/hpcbuild: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.demo/env/ready:
	$(PYTHON) -m venv .demo/env
	.demo/env/bin/pip install --no-compile torch==2.14.1 numpy
	touch $@

demo: $(BIN)/hpcbuild .demo/env/ready
	HPCBUILD_HOME=.demo/home $(BIN)/hpcbuild submit torchsort==0.1.9 \
		--site local --env .demo/env --arch a40 --no-gpu-check
	.demo/env/bin/python -c 'import torch, torchsort.isotonic_cuda; \
		print("soft_rank([8, 0, 5]) =", torchsort.soft_rank(torch.tensor([[8., 0., 5.]])).tolist())'

# Most tests wait for Slurm or cron, so there are more workers than cores.
test: $(BIN)/hpcbuild
	$(BIN)/python -m compileall -q orchestrator
	$(BIN)/pytest -q -n 4 --dist worksteal -m 'not slow and not disruptive'
	$(BIN)/pytest -q -m 'disruptive and not slow'

test-slow: $(BIN)/hpcbuild
	$(BIN)/pytest -m slow

# The cluster tests on Debian 13's Slurm, beside any minicluster that is up. DEBIAN_RELEASE=sid takes the newest.
test-newer-slurm: $(BIN)/hpcbuild
	tests/minicluster/newer-slurm $(BIN)/pytest -q -m 'cluster and not slow'

# The file tests on two NFS mounts of one export, in a User-Mode Linux guest.
test-nfs: $(BIN)/hpcbuild
	$(BIN)/python -m tests.nfs

# One change for each seed, after which the install must equal a fresh build by pip.
test-staleness: $(BIN)/hpcbuild
	$(BIN)/python -m tests.staleness --seeds $(SEEDS)

test-gpu: $(BIN)/hpcbuild $(if $(findstring .demo,$(TORCH_PYTHON)),.demo/env/ready)
	$(BIN)/python -m benchmarks.gpu_checks --torch-python $(TORCH_PYTHON)

gauntlet: $(BIN)/hpcbuild $(if $(findstring .demo,$(TORCH_PYTHON)),.demo/env/ready)
	$(BIN)/python -m benchmarks.gauntlet --torch-python $(TORCH_PYTHON) $(GAUNTLET)

# shellcheck sees the rendered job scripts in tests/test_sites.py.
lint: $(BIN)/hpcbuild
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	shellcheck .ci/run tests/minicluster/minicluster tests/minicluster/newer-slurm tests/nfs/init

docs: $(BIN)/hpcbuild
	$(BIN)/python docs/generate.py

bench: $(BIN)/hpcbuild $(if $(findstring .demo,$(TORCH_PYTHON)),.demo/env/ready)
	$(BIN)/python -m benchmarks.command_line --torch-python $(TORCH_PYTHON)
	$(BIN)/python -m benchmarks.kernel_edit --torch-python $(TORCH_PYTHON)
	$(BIN)/python -m benchmarks.planning --torch-python $(TORCH_PYTHON)
	$(BIN)/python -m benchmarks.starting --torch-python $(TORCH_PYTHON)
	$(BIN)/python -m benchmarks.reuse --torch-python $(TORCH_PYTHON)
	$(BIN)/python -m benchmarks.images --torch-python $(TORCH_PYTHON)
	$(BIN)/python -m benchmarks.shortcuts --torch-python $(TORCH_PYTHON)
	$(BIN)/python -m benchmarks.same_calls --torch-python $(TORCH_PYTHON)
	$(BIN)/python -m benchmarks.build_speed --torch-python $(TORCH_PYTHON) $(BENCH)

clean:
	rm -rf .venv .demo .gauntlet dist

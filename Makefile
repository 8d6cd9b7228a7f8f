# Each target does all that it needs on a fresh Debian 12: system packages, .venv and the build.
#
#   make demo       run the contact-map example, on the GPU or else on the simulator
#   make test       every test; test-lit, test-unit, test-python and test-package run one kind
#   make test-newest  the tests that touch PyTorch, against its newest release
#   make lint       clang-format, clang-tidy, ruff and mypy; `make format` mends the formatting
#   make wheel      a wheel in dist/, for the Python that made .venv
#   make install    the C++ library and its CMake package, under PREFIX
#   make bench      the benchmarks, beside Triton and PyTorch; needs a GPU
#   make fuzz       a long run of random kernels against NumPy
#   make fuzz-ptx   libFuzzer on the simulator for FUZZ_SECONDS; fuzz-source, on the kernel parser
#   make sanitize   the lit and C++ tests under ASan and UBSan

PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 1200

# Without its cache of bytecode, each import of PyTorch takes four times as long.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/pip --disable-pip-version-check --quiet
# What another Python, or the build of a wheel, left in CMake's cache is dropped.
CONFIGURE := cmake -S . -G Ninja -U'*Python*' -U'PYTHON*' -U'SKBUILD*' -UDESPINA_SYSROOT \
             -DPython_EXECUTABLE="$(BIN)/python" -DDESPINA_TESTS=ON
NEWEST := $(VENV)-newest
# The wheel is linked against glibc 2.28, which micromamba fetches unless SYSROOT names a copy.
FETCHED_SYSROOT := $(BUILD)/glibc-2.28/$(shell uname -m)-conda-linux-gnu/sysroot
SYSROOT ?= $(if $(shell command -v micromamba),$(FETCHED_SYSROOT))
CXX_FILES = $(shell find analysis codegen examples frontend graph ir jit passes python runtime target test tools \
                         -name '*.cpp' -o -name '*.h')

.PHONY: build module demo test test-newest test-lit test-unit test-python test-package lint lint-python lint-cxx \
        format wheel install bench bench-passes fuzz fuzzers fuzz-ptx fuzz-source sanitize clean system-packages

build: $(VENV)/.build-tools
	$(CONFIGURE) -B $(BUILD) --log-level=WARNING
	cmake --build $(BUILD) -j $(JOBS)

module: $(VENV)/.build-tools
	$(CONFIGURE) -B $(BUILD) --log-level=WARNING
	cmake --build $(BUILD) -j $(JOBS) --target despina_python

system-packages:
	@setup/install-packages $$(cat setup/system-packages.txt)

# The package is installed without its extension module, which the build puts in place.
$(VENV)/.build-tools: setup/requirements-build.txt pyproject.toml | system-packages
	$(PYTHON) -m venv $(VENV)
	$(PIP) install -r setup/requirements-build.txt
	$(PIP) install --no-build-isolation --config-settings=wheel.cmake=false --editable .
	@touch $@

$(VENV)/.test-tools: setup/requirements-test.txt $(VENV)/.build-tools
	$(PIP) install --no-compile -r setup/requirements-test.txt
	@touch $@

$(NEWEST)/.test-tools: setup/requirements-newest.txt $(VENV)/.build-tools
	$(BIN)/python -m venv $(NEWEST)
	$(NEWEST)/bin/pip --disable-pip-version-check --quiet install --no-compile -r $<
	$(NEWEST)/bin/pip --disable-pip-version-check --quiet install --config-settings=wheel.cmake=false --editable .
	@touch $@

demo: module
	$(BIN)/python examples/contact_map.py

test: test-lit test-unit test-python test-package

# ptxas may have arrived only with the test tools.
test-lit: build $(VENV)/.test-tools
	$(CONFIGURE) -B $(BUILD) --log-level=WARNING
	$(BIN)/lit --succinct --verbose -j $(JOBS) --param build=$(BUILD) test

test-unit: build
	$(BUILD)/bin/despina-unit-tests --gtest_brief=1
	$(BUILD)/bin/despina-sim-tests --gtest_brief=1

test-python: build $(VENV)/.test-tools
	DESPINA_TEST_BUILD=$(BUILD) $(BIN)/pytest -q -n $(JOBS) --dist worksteal

test-newest: build $(NEWEST)/.test-tools
	DESPINA_TEST_BUILD=$(BUILD) $(NEWEST)/bin/pytest -q -n $(JOBS) --dist worksteal \
	  $$(grep -rlwE --include='test_*.py' 'torch|triton' test/python)

test-package: build wheel
	test/package/check "$(BIN)/python" $(BUILD) dist/despina-*.whl

lint: lint-python lint-cxx

lint-python: $(VENV)/.test-tools
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

# clang-tidy reads the build's precompiled headers and generated files.
lint-cxx: build
	$(BIN)/python tools/check_includes.py
	@echo clang-format-22 --dry-run; clang-format-22 --dry-run --Werror $(CXX_FILES)
	run-clang-tidy-22 -quiet -hide-progress -j $(JOBS) -p $(BUILD) -source-filter '(?!.*(/generated/|cmake_pch)).*'

format: $(VENV)/.test-tools
	@clang-format-22 -i $(CXX_FILES)
	$(BIN)/ruff check --quiet --select I --fix
	$(BIN)/ruff format

$(FETCHED_SYSROOT):
	micromamba create --quiet --yes --prefix $(abspath $(BUILD))/glibc-2.28 --channel conda-forge \
	  sysroot_linux-$(subst x86_,,$(shell uname -m))=2.28

# It shares the build's folder, so nothing is compiled twice.
wheel: module | $(SYSROOT)
	rm -rf dist/despina-*.whl $(BUILD)/wheel
	$(PIP) wheel --no-build-isolation --no-deps --wheel-dir $(if $(SYSROOT),$(BUILD)/wheel,dist) . \
	  --config-settings=build-dir=$(BUILD) --config-settings=cmake.define.DESPINA_TESTS=ON \
	  --config-settings=cmake.define.DESPINA_SYSROOT=$(abspath $(SYSROOT))
ifeq ($(SYSROOT),)
	@echo "This wheel needs this machine's glibc. With micromamba installed, it would need only 2.28."
else
	PATH="$(BIN):$$PATH" auditwheel repair --only-plat --plat manylinux_2_28_$(shell uname -m) \
	  --wheel-dir dist $(BUILD)/wheel/despina-*.whl
endif

install: build
	cmake --install $(BUILD) --strip --prefix $(PREFIX)

bench: build $(VENV)/.test-tools
	$(BIN)/python bench/run.py $(ARGS)

bench-passes: build $(VENV)/.test-tools
	$(BIN)/python bench/passes.py $(ARGS)

fuzz: build
	PYTHONPATH=test $(BIN)/python -m differential --jobs $(JOBS) --out $(BUILD)/differential $(ARGS)

# LLVM's libraries are not instrumented, and would trip on memory that its headers poison.
sanitize: export ASAN_OPTIONS = allow_user_poisoning=0
sanitize: $(VENV)/.test-tools
	@setup/install-packages libclang-rt-22-dev
	$(CONFIGURE) -B $(BUILD)-sanitize -DDESPINA_SANITIZE=ON -DDESPINA_PYTHON=OFF
	cmake --build $(BUILD)-sanitize -j $(JOBS) --target despina-opt despina-unit-tests despina-sim-tests
	$(BUILD)-sanitize/bin/despina-sim-tests --gtest_brief=1
	$(BUILD)-sanitize/bin/despina-unit-tests --gtest_brief=1
	$(BIN)/lit --succinct --verbose -j $(JOBS) --param build=$(BUILD)-sanitize test

fuzzers: $(VENV)/.build-tools
	@setup/install-packages libclang-rt-22-dev
	$(CONFIGURE) -B $(BUILD)-fuzz -DDESPINA_FUZZ=ON -DDESPINA_PYTHON=OFF
	cmake --build $(BUILD)-fuzz -j $(JOBS) --target despina-fuzz-ptx despina-fuzz-source despina-record-probes

fuzz-ptx fuzz-source: fuzz-%: fuzzers
	test/fuzz/fuzz-parser $(BUILD)-fuzz $* $(FUZZ_SECONDS)

clean:
	rm -rf $(BUILD) $(BUILD)-sanitize $(BUILD)-fuzz dist python/despina/_native.*.so

# The everyday commands. Each installs what it needs; CMake does the building.

BUILD ?= build
# auto: a toolkit if there is one, else NVIDIA's wheels if there is a driver. Or: wheels, off.
CUDA ?= auto
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PREFIX ?= /usr/local

INGOT := $(abspath $(BUILD))/bin/ingot
VENV := $(BUILD)/venv
# One unit a folder parses the standard headers once, which makes a cold build several times faster.
CONFIGURE = roots=$$(scripts/find-cuda $(CUDA) $(BUILD)) && cmake -S . -G Ninja --log-level=WARNING \
	-DCMAKE_UNITY_BUILD=ON -DINGOT_CUDA_ROOTS="$$roots" $(CMAKE_FLAGS)
# Relative paths let the tests of the wheel, which build copies of this tree, use the same cache entries.
export CCACHE_BASEDIR ?= $(CURDIR)
CTEST = ctest --parallel $(JOBS) --output-on-failure --no-tests=error
# The tests set XDG_CACHE_HOME, which would otherwise move ccache's folder too.
PYTEST = CCACHE_DIR=$$(ccache --get-config cache_dir) XDG_CACHE_HOME=$(abspath $(BUILD))/test-cache \
	INGOT=$(INGOT) PYTHONPATH=$(abspath $(BUILD))/python $(VENV)/bin/pytest -q

# These build packages, download hosts or start a cluster, which takes minutes, so
# `make test` leaves them to `make test-full`.
DEPLOYMENT_TESTS = tests/wheel tests/install tests/integrations tests/serve/test_cluster.py tests/serve/test_long_lived.py

.PHONY: all install deb wheels pins demo test test-unit test-command test-sanitized test-threads test-protections \
	test-deployment test-full bench-published bench-optimum lint lint-quick lint-tidy format configure-tests python-test python-full clean
.NOTPARALLEL:

all:
	@scripts/install-packages build
	@$(CONFIGURE) -B $(BUILD) $(if $(wildcard $(BUILD)/CMakeCache.txt),,-DINGOT_TESTS=OFF)
	@cmake --build $(BUILD) --parallel $(JOBS) --target ingot_cli ingot ingot_nvinfer ingot_integrations

install: all
	for part in runtime cli compat development; do cmake --install $(BUILD) --prefix $(PREFIX) --component $$part || exit; done

deb: all
	@scripts/install-packages deb
	cd $(BUILD) && cpack

# A manylinux wheel in dist/ for each Python named. That of 3.12 serves every later one too.
PYTHONS ?= python3
wheels: python-test
	$(VENV)/bin/pip install --quiet -r requirements/wheel.txt
	rm -rf $(BUILD)/unrepaired
	for python in $(PYTHONS); do $$python -m pip wheel --no-deps --wheel-dir $(BUILD)/unrepaired . || exit; done
	PATH=$(abspath $(VENV))/bin:$$PATH auditwheel repair --wheel-dir dist $(BUILD)/unrepaired/*.whl

# Records the public surface, which tests/surface and tests/python then hold.
pins: all configure-tests
	cmake --build $(BUILD) --parallel $(JOBS) --target ingot_python
	PYTHONPATH=tools python3 tests/surface/surface.py $(INGOT)
	PYTHONPATH=$(BUILD)/python $(VENV)/bin/python tests/python/python_surface.py

demo: all
ifdef MODEL
	$(INGOT) build "$(MODEL)" -o $(BUILD)/demo.ingot
	$(INGOT) run $(BUILD)/demo.ingot $(if $(INPUT),--input "$(INPUT)",--random)
else
	$(INGOT) build examples/digits/digits.onnx -o $(BUILD)/demo.ingot
	@echo "The sample is a drawing of a 7; the output is the probability of each digit."
	$(INGOT) run $(BUILD)/demo.ingot --input examples/digits/seven.npy
endif
	$(INGOT) bench $(BUILD)/demo.ingot

test: test-unit test-command test-sanitized test-threads

configure-tests: python-test
	@scripts/install-packages build test
	@$(CONFIGURE) -B $(BUILD) -DINGOT_TESTS=ON -DINGOT_PYTHON=$(abspath $(VENV))/bin/python

test-unit: configure-tests
	cmake --build $(BUILD) --parallel $(JOBS)
	$(CTEST) --test-dir $(BUILD)

test-command: configure-tests
	cmake --build $(BUILD) --parallel $(JOBS)
	$(PYTEST) --numprocesses $(JOBS) --dist loadfile tests $(addprefix --ignore=,tests/full $(DEPLOYMENT_TESTS))

# LeakSanitizer in GCC 12 misreads the thread-local storage of loaded modules, and crashes on it.
test-sanitized: export ASAN_OPTIONS = intercept_tls_get_addr=0
test-sanitized: configure-tests
	@$(CONFIGURE) -B $(BUILD)/sanitized -DINGOT_SANITIZE=address,undefined -DCMAKE_BUILD_TYPE=Sanitized
	cmake --build $(BUILD)/sanitized --parallel $(JOBS) --target ctest_programs
	INGOT_CUDA_LIBRARY_PATH=$$(printf %s: $(abspath $(BUILD))/wheels/nvidia/*/lib) $(CTEST) --test-dir $(BUILD)/sanitized

# GCC's ThreadSanitizer fails to start where the kernel randomises addresses widely, so setarch turns that off where it
# is allowed to.
test-threads: configure-tests
	@$(CONFIGURE) -B $(BUILD)/threads -DINGOT_SANITIZE=thread -DCMAKE_BUILD_TYPE=Sanitized
	cmake --build $(BUILD)/threads --parallel $(JOBS) --target test_api
	$$(setarch -R true 2>/dev/null && echo setarch -R) \
		$(CTEST) --test-dir $(BUILD)/threads --tests-regex '^(api\.Threads\.|fake_gpu\.threads)'

# Takes out each protection against a reported crash, to see its test fail.
test-protections: configure-tests
	roots=$$(scripts/find-cuda $(CUDA) $(BUILD)) && $(VENV)/bin/python tests/protections/take_out.py \
		$(BUILD)/protections -DCMAKE_UNITY_BUILD=ON -DINGOT_CUDA_ROOTS="$$roots" $(CMAKE_FLAGS)

test-deployment: configure-tests
	@scripts/install-packages deb pkg-config
	@$(VENV)/bin/pip install --quiet -r requirements/wheel.txt
	@$(CONFIGURE) -B $(BUILD) -DINGOT_ONNXRUNTIME_ROOT="$$(scripts/find-onnxruntime $(BUILD))"
	cmake --build $(BUILD) --parallel $(JOBS)
	$(PYTEST) $(DEPLOYMENT_TESTS)

# Adds real models, which need PyTorch and downloads.
test-full: test-deployment python-full
	@scripts/install-packages browser speech
	$(PYTEST) tests/full

# Exports the published models, checks them, and times them beside ONNX Runtime.
bench-published: all python-full
	$(VENV)/bin/python tools/published.py $(BUILD)/published
	$(VENV)/bin/python tools/check.py $(INGOT) $(BUILD)/published
	$(VENV)/bin/python bench/cpu.py $(INGOT) $(BUILD)/published --batch 0

# Optimum's files, likewise. It needs an older Transformers, and so an environment of its own.
bench-optimum: configure-tests
	cmake --build $(BUILD) --parallel $(JOBS) --target ingot_cli ingot_python
	@test -e $(BUILD)/optimum-venv/bin/pip || python3 -m venv $(BUILD)/optimum-venv
	@$(BUILD)/optimum-venv/bin/pip install --quiet --no-compile -r requirements/optimum.txt
	ORT_DISABLE_TELEMETRY=1 PYTHONPATH=$(BUILD)/python $(BUILD)/optimum-venv/bin/python bench/optimized.py $(BUILD)/optimum

lint: lint-quick lint-tidy

# The checks that need no build.
lint-quick: python-test
	@scripts/install-packages format
	git ls-files -z '*.cpp' '*.h' '*.cuh' '*.cu' | xargs -0 clang-format-19 --dry-run --Werror
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy

# It builds first, for the generated headers. Version 22 skips system headers, which more than halves the time.
lint-tidy: configure-tests
	@scripts/install-packages tidy
	cmake --build $(BUILD) --parallel $(JOBS)
	@# Clang lacks some of GCC's warnings, and finds a deprecated call inside GCC 12's std::stable_sort.
	run-clang-tidy-22 -quiet -j $(JOBS) -p $(BUILD) -extra-arg=-Wno-unknown-warning-option \
		-extra-arg=-Wno-deprecated-declarations

format: python-test
	@scripts/install-packages format
	git ls-files -z '*.cpp' '*.h' '*.cuh' '*.cu' | xargs -0 clang-format-19 -i
	$(VENV)/bin/ruff format .

python-test python-full: python-%:
	@scripts/install-packages python
	@test -e $(VENV)/bin/pip || python3 -m venv $(VENV)
	@$(VENV)/bin/pip install --quiet --no-compile -r requirements/$*.txt

clean:
	rm -rf $(BUILD)

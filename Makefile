# `make demo` and `make test` set up whatever is missing first.
PYTHON ?= python3
BUILD ?= build
VENV := .venv
CONFIGURE := cmake -S . -G Ninja -DETENDUE_PYTHON=ON -DETENDUE_DEVELOPER=ON \
	-DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python \
	$(if $(shell command -v ccache),-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
JOBS ?= $(shell nproc)
SLOW := install platforms stdpipe light_curves reconstruction subtract

.PHONY: build packages demo test test-slow wheel sanitize lint format bench clean

build: packages $(VENV)/ready
	@test -f $(BUILD)/build.ninja || $(CONFIGURE) -B $(BUILD)
	cmake --build $(BUILD) -j $(JOBS)
	@echo $(abspath $(BUILD))/python > $$($(VENV)/bin/python -c \
		'import sysconfig; print(sysconfig.get_path("purelib"))')/etendue.pth
	@ln -sf $(abspath $(BUILD))/bin/etendue $(VENV)/bin/etendue

packages:
	@scripts/install-packages scripts/packages.txt

$(VENV)/ready: scripts/requirements.txt | packages
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

demo: build
	$(BUILD)/bin/etendue demo demo --force

test: build
	$(BUILD)/bin/etendue_tests --gtest_brief=1
	$(VENV)/bin/pytest -n $(JOBS) $(TESTS)

# Installs Etendue in each way that the manual gives, and runs it on emulated Arm and OpenCL devices.
# It builds several times, and needs root. Without TESTS it goes on to large images, in 11 GB of $TMPDIR.
test-slow: build
	@scripts/install-packages tests/slow/packages.txt
	$(VENV)/bin/pip install --quiet --disable-pip-version-check algotom nxtomo
	$(VENV)/bin/pytest $(SLOW:%=tests/slow/check_%.py) $(TESTS)
ifndef TESTS
	$(VENV)/bin/python -m tests.slow.check_scaling
	$(VENV)/bin/python -m tests.slow.check_huge_image
endif

wheel: packages
	PYTHON=$(PYTHON) scripts/build-wheel

# The same tests, on a build with AddressSanitizer and UndefinedBehaviorSanitizer.
sanitize: packages $(VENV)/ready
	@test -f build-sanitize/build.ninja || $(CONFIGURE) -B build-sanitize \
		-DETENDUE_SANITIZE=address,undefined -DCMAKE_CXX_FLAGS_RELEASE='-Og -g1'
	cmake --build build-sanitize -j $(JOBS)
	build-sanitize/bin/etendue_tests --gtest_brief=1
	scripts/with-sanitizers build-sanitize $(VENV)/bin/pytest -n $(JOBS) -m 'not unsanitized' $(TESTS)

lint: build
	@scripts/install-packages scripts/lint-packages.txt
	scripts/lint $(BUILD) $(FILES)

format: $(VENV)/ready
	scripts/lint --format $(FILES)

bench: build
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r scripts/bench-requirements.txt
	$(VENV)/bin/python -m bench $(BENCH)

clean:
	rm -rf build build-arm build-sanitize build-wheel demo dist $(VENV)

# A front for CMake. BUILD names the build directory, and OPTIONS holds CMake's -D options.
BUILD ?= build
OPTIONS ?=
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory

.PHONY: all unit format clean

all: $(BUILD)/build.ninja
	@cmake --build $(BUILD) -j $(JOBS)

$(BUILD)/build.ninja:
	@cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING $(OPTIONS)

unit: all
	@cmake --build $(BUILD) -j $(JOBS) --target unit-tests
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure

format:
	git ls-files -co --exclude-standard '*.c' '*.h' | xargs clang-format -i

clean:
	rm -rf $(BUILD)

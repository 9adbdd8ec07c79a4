# The tests: Criterion for tests/unit, pytest for tests/e2e and tests/interop.

PYTHON ?= /usr/bin/python3
JOBS ?= $(shell nproc)
UNIT_SOURCES := $(sort $(shell find tests/unit -name '*.c'))
UNIT_OBJECTS := $(UNIT_SOURCES:%.c=$(BUILD)/obj/%.o)
PYTEST = POSTERN=$(abspath $(BUILD)/postern) $(PYTHON) -m pytest

.PHONY: setup test test-unit test-e2e test-sanitized test-interop

setup:
	@tools/install-packages packages/build.txt

test:
	@tools/install-packages packages/build.txt $(wildcard packages/test*.txt)
	@$(MAKE) --no-print-directory -j$(JOBS) $(BUILD)/postern $(BUILD)/unit
	@$(MAKE) --no-print-directory -k -j1 test-unit test-e2e

test-sanitized:
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)/sanitized SANITIZE=1 CFLAGS='-O1 -g1'

test-unit: $(BUILD)/unit
	$(BUILD)/unit --timeout 120 --xml=$(BUILD)/unit.xml

test-e2e: $(BUILD)/postern
	$(PYTEST) -n $$(($(JOBS) * 2)) --junitxml=$(BUILD)/e2e.xml tests/e2e

# Against programs from npm and conda-forge, which the tests install under ~/.cache.
test-interop:
	@tools/install-packages packages/build.txt $(wildcard packages/test*.txt packages/interop*.txt)
	@$(MAKE) --no-print-directory -j$(JOBS) $(BUILD)/postern
	$(PYTEST) -n $(JOBS) --timeout=900 --junitxml=$(BUILD)/interop.xml tests/interop

# Criterion's macros convert freely between number types and drop const.
$(UNIT_OBJECTS): WARNINGS += -Wno-conversion -Wno-sign-conversion -Wno-write-strings -Wno-format-nonliteral

$(BUILD)/unit: $(UNIT_OBJECTS) $(ARCHIVE)
	@$(LINK) -o $@ $^ $(LIBRARIES) $(shell pkg-config --libs criterion 2>/dev/null)

-include $(UNIT_OBJECTS:.o=.d)

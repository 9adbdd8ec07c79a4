# `make bench`, or `make bench CASES=relay`. Each bench/NAME.c becomes build/bench-NAME.

BENCH_TOOLS := $(patsubst bench/%.c,$(BUILD)/bench-%,$(wildcard bench/*.c))

.PHONY: bench bench-tools

bench:
	@tools/install-packages packages/build.txt packages/test.txt packages/bench.txt
	@$(MAKE) --no-print-directory -s -j$(JOBS) bench-tools
	@PYTHONPATH=tests POSTERN=$(abspath $(BUILD)/postern) $(PYTHON) bench/run.py $(CASES)

bench-tools: $(BUILD)/postern $(BENCH_TOOLS)

$(BUILD)/bench-%: bench/%.c $(ARCHIVE)
	@$(COMPILE) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

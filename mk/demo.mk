.PHONY: demo

demo: setup
	@$(MAKE) --no-print-directory -s -j$(JOBS) $(BUILD)/postern
	$(BUILD)/postern demo

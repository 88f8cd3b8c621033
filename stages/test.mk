## test       run the tests; those that need real images skip without FUSIONPIPE_DATA
## lint       run ruff, mypy and import-linter
.PHONY: test lint
test: $(INSTALLED)
	$(BIN)/pytest -q $(OPTIONS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

## test       run the tests; those that need real images skip without FUSIONPIPE_DATA
## lint       run ruff, mypy and import-linter
.PHONY: test lint
test: $(INSTALLED)  # passive threads leave the cores to the other process while they wait
	OMP_WAIT_POLICY=PASSIVE $(BIN)/pytest -q --numprocesses=2 --dist=worksteal $(OPTIONS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

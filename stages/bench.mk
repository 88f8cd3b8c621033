## bench      time each stage beside the usual way and the fastest peer: only workspace
.PHONY: bench
bench: $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks $(OPTIONS)

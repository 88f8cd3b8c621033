## setup      build .venv; torch=cpu takes torch's small CPU build
.PHONY: setup
setup: $(INSTALLED)
	$(if $(GIVEN),$(error setup takes only torch=cpu; got $(GIVEN)))

$(INSTALLED): pyproject.toml
	$(if $(filter-out cpu,$(torch)),$(error torch= can only be cpu))
	$(PYTHON) -m venv $(VENV)
	$(if $(torch),$(BIN)/pip install --quiet torch torchvision --index-url https://download.pytorch.org/whl/cpu)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# `make STAGE name=value` runs `fusionpipe STAGE --name value`. Each stage's target is in stages/.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

# Variables given on the command line are forwarded exactly as typed, and fusionpipe refuses a wrong name.
OWN := torch PYTHON VENV BIN FUSIONPIPE_DATA CUDA_VISIBLE_DEVICES
GIVEN := $(filter-out $(OWN),$(foreach NAME,$(.VARIABLES),$(if $(filter command line,$(origin $(NAME))),$(NAME))))
quote = '$(subst ','\'',$(1))'
OPTIONS = $(foreach NAME,$(sort $(GIVEN)),$(call quote,--$(NAME)=$(value $(NAME))))
RUN = @$(BIN)/fusionpipe $@ $(OPTIONS)
unexport $(GIVEN)
MAKEOVERRIDES :=

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help
help:
	@sed -n 's/^## //p' stages/*.mk
	@echo "All of a stage's options: $(BIN)/fusionpipe STAGE --help"

include stages/*.mk

.DEFAULT:
	@echo "Error: there is no stage '$@'. 'make help' lists them; write options as name=value." >&2; exit 2

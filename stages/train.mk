## train      train or fine-tune a network: dataset network epochs schedule
.PHONY: train
train: $(INSTALLED)
	$(RUN)

## features   extract feature blocks: dataset features view enhance device
.PHONY: features
features: $(INSTALLED)
	$(RUN)

## fit        save a model: features selector clf model
.PHONY: fit
fit: $(INSTALLED)
	$(RUN)

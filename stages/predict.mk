## predict    label images: model images out
.PHONY: predict
predict: $(INSTALLED)
	$(RUN)

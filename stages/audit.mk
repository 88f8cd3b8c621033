## audit      count images, find copies and doubtful labels: dataset
.PHONY: audit
audit: $(INSTALLED)
	$(RUN)

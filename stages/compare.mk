## compare    score every combination: features sizes selector clf recipe
.PHONY: compare
compare: $(INSTALLED)
	$(RUN)

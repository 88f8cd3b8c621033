## reproduce  run a paper's experiments: paper stand_in only epochs
.PHONY: reproduce
reproduce: $(INSTALLED)
	$(RUN)

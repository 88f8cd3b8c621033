## reproduce  run a paper's experiments: paper stand_in
.PHONY: reproduce
reproduce: $(INSTALLED)
	$(RUN)

## list       show the names, and what is on disk
.PHONY: list
list: $(INSTALLED)
	$(RUN)

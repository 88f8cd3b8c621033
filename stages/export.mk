## export     write features as CSV, NPZ or MAT: features out
.PHONY: export
export: $(INSTALLED)
	$(RUN)

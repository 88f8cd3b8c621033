## classify   select, fuse, classify and score: features selector clf protocol seed test
.PHONY: classify
classify: $(INSTALLED)
	$(RUN)

## report     write report.html from the finished runs: dataset
.PHONY: report
report: $(INSTALLED)
	$(RUN)

## demo       run the main job on synthetic smears
.PHONY: demo
demo: $(INSTALLED)
	@$(BIN)/fusionpipe features --dataset demo $(OPTIONS)
	@$(BIN)/fusionpipe classify --dataset demo --selector aco --clf cubic-svm $(OPTIONS)

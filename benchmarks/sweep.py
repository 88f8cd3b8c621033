"""addition-net-aco's 5 sizes x 6 classifiers in five folds, selection aside, beside a plain scikit-learn loop."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.common import report, timed, training_blocks
from fusionpipe.learn.evaluate import Evaluator, Experiment
from fusionpipe.learn.fusion import Part
from fusionpipe.learn.protocols import make_plan

SIZES = (800, 700, 600), (700, 500, 400), (500, 250, 300), (300, 150, 200), (100, 400, 1000)
USUAL = {
    **{
        f"{name}-svm": SVC(kernel="poly", degree=q, gamma="auto", coef0=1)
        for q, name in enumerate(("linear", "quadratic", "cubic"), 1)
    },
    "lda": LinearDiscriminantAnalysis(),
    "fine-knn": KNeighborsClassifier(1),
    "coarse-knn": KNeighborsClassifier(100),
}


def main(workspace):
    blocks, labels, groups = training_blocks(workspace, "resnet50@logits,efficientnet_b0@logits")
    blocks = training_blocks(workspace, "vgg16", "mean-clahe")[0] | blocks  # VGG16 stands in for 4B-AdditionNet
    plan, plain, ours, agreement = make_plan("random-cv", labels, np.zeros(len(labels), bool), groups), 0, 0, []
    for sizes in SIZES:
        X = np.hstack([block[:, :size] for block, size in zip(blocks.values(), sizes, strict=True)])
        evaluator = Evaluator({"all": X}, labels, plan)
        seconds, outcomes = timed(evaluator.run, [Experiment((Part("all"),), name) for name in USUAL])
        ours += seconds
        for classifier, outcome in zip(USUAL.values(), outcomes, strict=True):
            pipeline = make_pipeline(StandardScaler(), classifier)
            seconds, predicted = timed(cross_val_predict, pipeline, X, evaluator.codes, cv=plan.splits, n_jobs=2)
            plain += seconds
            agreement.append(np.mean(predicted == outcome.scores.argmax(1)))
        report(
            f"{len(agreement)} experiments, seconds",
            plain=plain,
            ours=ours,
            ratio=plain / ours,
            least_agreement=min(agreement),
        )

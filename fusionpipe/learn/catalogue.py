"""The named selectors and classifiers. A new one is a file under selectors/ or classifiers/, and a line here."""

import inspect
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from fusionpipe.learn import references as cite
from fusionpipe.learn.classifiers.tuned import GRIDS
from fusionpipe.learn.kernel import RBF
from fusionpipe.learn.naming import CALL, read


@dataclass(frozen=True)
class Method:
    source: str  # the module in this package, and the class; or a class of scikit-learn
    description: str = ""  # for the Methods text; {NAME} stands for a parameter's value
    parameters: dict[str, Any] = field(default_factory=dict)
    revision: int = 0  # raise it when its results change, so that its finished experiments run again
    late: bool = False  # a classifier that keeps the blocks apart
    blocks: tuple[tuple[str, ...], ...] = ()  # what a classifier takes of the default set; the first that can be had
    references: tuple[str, ...] = ()
    first: str = ""  # the description of revision 0, where that was another

    @property
    def own(self) -> bool:
        return not self.source.startswith("sklearn.")

    @property
    def kind(self) -> Any:
        return pkgutil.resolve_name(f"fusionpipe.learn.{self.source}" if self.own else self.source)

    @property
    def defaults(self) -> dict[str, Any]:
        return {key: each.default for key, each in inspect.signature(self.kind).parameters.items()} | self.parameters


ACO = "ant colony optimisation, whose fitness was a linear discriminant's accuracy on three inner folds"
SELECTORS = {
    "none": None,
    "aco": Method(
        "selectors.aco.ACOSelector",
        ACO + " ({ants} ants, drawn to the features that best parted the classes given those already chosen, with "
        "local swaps)",
        revision=1,
        references=(cite.ACO,),
        first=ACO,
    ),
    "pca": Method("selectors.pca.PCASelector", "principal component analysis"),
    "anova": Method("selectors.subsets.AnovaSelector", "ranking on the ANOVA F statistic"),
    "random": Method("selectors.subsets.RandomSelector", "random choice"),
    "mrmr": Method(
        "selectors.greedy.MRMRSelector",
        "minimum redundancy and maximum relevance (mRMR: the ANOVA F statistic over the mean absolute correlation)",
        references=(cite.MRMR,),
    ),
    "stepwise": Method("selectors.greedy.StepwiseSelector", "forward stepwise discriminant analysis on Wilks' lambda"),
}
STACK = (
    "a late fusion: each block had its own class-balanced Gaussian kernel ridge model, and their scores were added "
    "with weights learnt on inner folds"
)
SVM = "a support vector machine (one against one, C = {C}) with "
POLYNOMIAL = Method(
    "classifiers.svm.KernelSVC", SVM + "the kernel (1 + x.z / n_features)^{degree}", references=(cite.SVM,)
)
NEAREST = Method("classifiers.knn.KNN", "a vote of the nearest training images (k = {k})", references=(cite.KNN,))
LDA = "linear discriminant analysis with a pooled covariance"
CLASSIFIERS = {
    "auto": Method(
        "classifiers.auto.AutoClassifier",
        STACK + ". To those were added the votes of a Gaussian SVM on all blocks, and half the logarithm of each "
        "class's share of the training images",
        revision=2,
        late=True,
        blocks=(("morphology", "dinov2"), ("morphology", "efficientnet_b0")),
        references=(cite.STACKING, cite.SVM),
        first=STACK + ". With the morphology block, images far from the training images went to a logistic regression",
    ),
    "linear-svm": replace(POLYNOMIAL, parameters={"degree": 1}),
    "quadratic-svm": replace(POLYNOMIAL, parameters={"degree": 2}),
    "cubic-svm": replace(POLYNOMIAL, parameters={"degree": 3}),
    "rbf-svm": replace(
        POLYNOMIAL, description=SVM + "a Gaussian kernel, gamma = 1 / n_features", parameters={"degree": RBF}
    ),
    "lda": Method(
        "classifiers.linear.LDA", LDA + " (shrinkage = {shrinkage})", revision=1, references=(cite.LDA,), first=LDA
    ),
    "fine-knn": replace(NEAREST, parameters={"k": 1}),
    "coarse-knn": replace(NEAREST, parameters={"k": 100}),
    "mlp": Method(
        "classifiers.mlp.MLP",
        "a network of {hidden} tanh units, whose L2 penalty (least = {alpha}) was chosen on a validation part",
        revision=1,
        first="a network of {hidden} tanh units (L2 penalty = {alpha}), stopped early",
    ),
    "patternnet": Method(
        "classifiers.patternnet.PatternNet",
        "a network of {hidden} tanh units on inputs in -1..1, fitted by scaled conjugate gradient and stopped early",
    ),
    "logistic": Method("classifiers.linear.Logistic", "multinomial logistic regression (L2 penalty, C = {C})"),
    "stacking": Method("classifiers.stacking.StackedClassifier", STACK, late=True, references=(cite.STACKING,)),
    "approximate-cubic": Method(
        "classifiers.linear.ApproximateCubic",
        "a linear discriminant on the cubic kernel with at most {landmarks} random training images",
    ),
    "random-forest": Method(
        "sklearn.ensemble.RandomForestClassifier",
        "a random forest of {n_estimators} trees",
        {"n_jobs": -1},
        references=(cite.FOREST, cite.SKLEARN),
    ),
    "gradient-boosting": Method(
        "sklearn.ensemble.HistGradientBoostingClassifier",
        "histogram gradient boosting of trees ({max_iter} rounds, learning rate {learning_rate})",
        {"early_stopping": False, "max_features": 0.2},  # its own validation split would ignore groups
        references=(cite.BOOSTING, cite.SKLEARN),
    ),
}
EXTRAS = {
    "balance": "Every class was given the same weight.",
    "weigh": "Every block was given the same total variance.",
    "tune": "Its regularisation was chosen by balanced accuracy on three inner folds.",
}
TOTAL = " total="  # in a row's selector, this comes before the size that all blocks share


class Description(NamedTuple):
    text: str  # whole sentences
    references: tuple[str, ...] = ()


def describe_selector(name: str, settings: Mapping[str, Any] | None = None) -> Description:
    """Describe a row's `selector`, running nothing that it names. Its stored `settings` tell of sizes left to auto."""
    name, _, total = name.partition(TOTAL)
    if name in ("", "none"):
        return Description("No features were removed.")
    how, references = _phrase(name, SELECTORS, settings or {})
    blocks = (settings or {}).get("blocks", [])
    if total:
        text = f"{'Features' if total == 'auto' else f'At most {total} features in all'} were selected from the "
        text += f"blocks together by {how}."
    elif whole := [block["block"] for block in blocks if block.get("selector") == "none"]:
        text = f"Each block but {' and '.join(whole)} was reduced separately by {how}."
    else:
        text = f"Each block was reduced separately by {how}."
    if total == "auto" or any(block.get("keep") == "auto" for block in blocks):
        text += (
            " A size given as auto was the smallest whose balanced accuracy, with a linear discriminant on three inner "
            "folds, was within one standard error of the best."
        )
    return Description(text, references)


def describe_classifier(name: str, settings: Mapping[str, Any] | None = None) -> Description:
    """Describe a row's `classifier`, running nothing that it names. Its stored `settings` add the extras."""
    how, references = _phrase(name, CLASSIFIERS, settings or {})
    extras = [] if (method := method_of(name, CLASSIFIERS)) and method.late else (settings or {}).get("extras", [])
    if method and not GRIDS.keys() & method.defaults.keys():  # release 0.1 recorded extras that it ignored
        extras = [extra for extra in extras if extra != "tune"]
    return Description(
        " ".join([f"The classifier was {how}.", *(EXTRAS[e] for e in extras if e in EXTRAS)]), references
    )


def method_of(text: str, catalogue: Mapping[str, Method | None]) -> Method | None:
    """Return the entry of a name that may have parameters, if it has one."""
    return catalogue.get(text.partition("(")[0])


def _phrase(text: str, catalogue: Mapping[str, Method | None], settings: Mapping[str, Any]) -> Description:
    method = method_of(text, catalogue)
    if not (method and method.description and CALL.fullmatch(text)):
        return Description(text, (cite.SKLEARN,)) if text.startswith("sklearn.") else Description(f"'{text}'")
    template = method.first if method.first and settings.get("revision") == 1 else method.description
    given = read(text)[1]
    values = {key: f"{value:g}" if isinstance(value, float) else value for key, value in method.defaults.items()}
    if catalogue is CLASSIFIERS and "tune" in settings.get("extras", ()):
        values |= dict.fromkeys(GRIDS, "tuned")
    rest = ", ".join(f"{key} = {value}" for key, value in given.items() if f"{{{key}}}" not in template)
    return Description(template.format(**values | given) + (f", with {rest}" if rest else ""), method.references)

"""Check the selectors and classifiers that a user gives, as names or as objects, and make them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from fusionpipe.errors import InputError, choose
from fusionpipe.learn.catalogue import CLASSIFIERS, EXTRAS, SELECTORS, Method
from fusionpipe.learn.classifiers.tuned import GRIDS, Tuned
from fusionpipe.learn.classifiers.wrapped import WrappedClassifier, can_balance
from fusionpipe.learn.dotted import LISTED, build, changed, own_code, text_of, value_of
from fusionpipe.learn.foreign import size_parameter
from fusionpipe.learn.naming import Typed, items, read, sweep, write

CATALOGUES: dict[str, Mapping[str, Method | None]] = {"selector": SELECTORS, "classifier": CLASSIFIERS}
AUTOMATIC = ("widths", "names", "memory")  # an experiment sets these itself
Limit = tuple[str, Callable[[Any], bool]]
COUNT: Limit = "a whole number above 0", lambda value: type(value) is int and value > 0
WHOLE: Limit = "a whole number, 0 or more", lambda value: type(value) is int and 0 <= value < 2**32
POSITIVE: Limit = "a number above 0", lambda value: type(value) is float and 0 < value < np.inf
POWER: Limit = "a number, 0 or more", lambda value: type(value) is float and 0 <= value < np.inf
SHARE: Limit = "a number between 0 and 1", lambda value: type(value) is float and 0 < value < 1
LIMITS: dict[str, Limit] = {  # of the parameters of this package's own estimators
    **dict.fromkeys(("k", "hidden", "landmarks", "ants", "iterations", "patience"), COUNT),
    **{"degree": WHOLE, "random_state": WHOLE, "C": POSITIVE, "ridge": POSITIVE, "alpha": POWER, "beta": POWER},
    **{"evaporation": SHARE, "validation": SHARE, "balance": ("true or false", lambda value: type(value) is bool)},
    "shrinkage": (
        "auto, or from 0 to 1",
        lambda value: value == "auto" or (type(value) in (int, float) and 0 <= value <= 1),
    ),
}


class Choice(str):
    """A selector or classifier as rows show it, with every parameter that is not the usual one."""

    estimator: Any  # not fitted; None for 'none'
    method: Method | None
    given: set[str]  # the parameters in the text
    typed: bool = False  # whether the user named it in this run

    @property
    def own(self) -> bool:
        return bool(self.method and self.method.own)

    @property
    def code(self) -> str:
        return "" if self.estimator is None else own_code(self.estimator)


def choices(what: str, given: Sequence[Any]) -> list[Choice]:
    """Return the distinct selectors or classifiers in a list of objects and texts. A text may list and sweep."""
    found = []
    for entry in given:
        if isinstance(entry, str) and not isinstance(entry, Choice):
            kind = Typed if isinstance(entry, Typed) else str
            found += [resolve(what, kind(text)) for item in items(entry) for text in sweep(item)]
        else:
            found.append(resolve(what, entry))
    return list(dict.fromkeys(found))


def resolve(what: str, given: Any) -> Choice:
    """Check one 'selector' or 'classifier'. Text that is not `Typed` may name only what is on the fixed list."""
    if isinstance(given, Choice):
        return given
    name, estimator = _from_text(what, given) if isinstance(given, str) else ("", _copy(what, given))
    if estimator is not None:
        name = _nearest_name(what, estimator, name)
        _check(what, estimator, CATALOGUES[what].get(name))
    method = CATALOGUES[what].get(name)
    parameters = {} if estimator is None else _parameters(estimator, method)
    choice = Choice(write(name, parameters) if name else text_of(estimator))
    choice.estimator, choice.method, choice.given = estimator, method, set(parameters)
    choice.typed = type(given) is not str
    return choice


def _from_text(what: str, text: str) -> tuple[str, Any]:
    (name, parameters), trusted = read(text), isinstance(text, Typed)
    if "." in name:
        return "", _copy(what, build(text, trusted))
    for listed in LISTED:
        if listed.endswith(f".{name}"):
            raise InputError(f"Unknown {what} '{name}'. Did you mean '{listed}'?")
    if not (method := CATALOGUES[what][name := choose(what, name, CATALOGUES[what])]):
        if parameters:
            raise InputError(f"{name} takes no parameters. Leave out the brackets.")
        return name, None
    known = [key for key in method.defaults if key not in AUTOMATIC]
    if parameters and not known:
        raise InputError(f"{name} takes no parameters. Leave out the brackets.")
    spelt = {choose(f"parameter of {name}", key, known): value for key, value in parameters.items()}
    return name, method.kind(**method.parameters | {key: value_of(value, trusted) for key, value in spelt.items()})


def _copy(what: str, estimator: Any) -> Any:
    try:
        return clone(estimator)
    except (TypeError, RuntimeError, AttributeError):
        example = "sklearn.svm.SVC()" if what == "classifier" else "sklearn.feature_selection.SelectKBest()"
        shown = getattr(estimator, "__name__", repr(estimator))
        raise InputError(f"{shown} is not a scikit-learn {what}. Give one such as {example}.") from None


def _nearest_name(what: str, estimator: Any, name: str) -> str:
    """Return the name that says most of one of this package's estimators, so that one method has one text."""
    module = type(estimator).__module__.removeprefix("fusionpipe.learn.")
    alike = {key: m for key, m in CATALOGUES[what].items() if m and m.source == f"{module}.{type(estimator).__name__}"}
    gaussian = name == "rbf-svm"  # its description fits no other degree
    return min(alike, key=lambda key: (len(_parameters(estimator, alike[key])), key != name or gaussian), default=name)


def _parameters(estimator: Any, method: Method | None) -> dict[str, str]:
    parameters = changed(estimator, method.parameters if method else None)
    if method and method.own:
        return {key: text.removesuffix(".0") for key, text in parameters.items() if key not in AUTOMATIC}
    return parameters


def _check(what: str, estimator: Any, method: Method | None) -> None:
    name = type(estimator).__name__
    if method and method.own:
        for key, value in estimator.get_params().items():
            value = value.item() if isinstance(value, np.generic) else value
            if type(value) is int and isinstance(method.defaults[key], float) and abs(value) < 1e300:
                value = float(value)
            setattr(estimator, key, value)
            if key in LIMITS and value is not method.defaults[key] and not LIMITS[key][1](value):
                raise InputError(f"In {name}, {key}={value} must be {LIMITS[key][0]}.")
        return
    if what == "classifier" and not (hasattr(estimator, "__sklearn_tags__") and is_classifier(estimator)):
        raise InputError(f"{name} is not a classifier. A class of your own must extend sklearn.base.ClassifierMixin.")
    if what == "selector" and not hasattr(estimator, "get_support"):
        raise InputError(f"{name} is not a selector: it has no get_support. For principal components, use pca.")
    try:
        if hasattr(estimator, "_parameter_constraints"):
            estimator._validate_params()
    except ValueError as error:
        raise InputError(str(error)) from None


def takes_size(selector: Choice) -> bool:
    return selector.own or bool(size_parameter(selector.estimator))


def obstacle(classifier: Choice, extra: str) -> str:
    """Say why a classifier cannot honour an extra, if it cannot."""
    parameters = classifier.estimator.get_params(deep=False)
    if classifier.method and classifier.method.late:
        return "it weighs the classes and the blocks, and tunes itself, in its own way"
    if extra == "balance" and "class_weight" in classifier.given:
        return "its class_weight is set"
    if extra == "balance" and not ("balance" in parameters if classifier.own else can_balance(classifier.estimator)):
        return "it takes no weights"
    if extra == "tune" and not (tuned := _tunable(classifier)):
        return "no values to try are known for it; sweep a parameter, as in NAME(PARAMETER=1|10)"
    if extra == "tune" and tuned in classifier.given:
        return f"its {tuned} is set"
    return ""


def honoured(classifier: Choice, extras: Sequence[str]) -> tuple[str, ...]:
    return tuple(extra for extra in extras if not obstacle(classifier, extra))


def _tunable(classifier: Choice) -> str:
    parameters = classifier.estimator.get_params(deep=False)
    return next((key for key in (GRIDS if classifier.own else ["C"]) if key in parameters), "")


def check_extra(classifier: Choice, extra: str) -> None:
    if reason := obstacle(classifier, extra):
        raise InputError(
            f"{classifier} cannot honour extras={extra}: {reason}. Leave out {extra}, or name another classifier."
        )


def configure(estimator: Any, **settings: Any) -> Any:
    """Set those of `settings` that the estimator has."""
    return estimator.set_params(**{key: settings[key] for key in settings.keys() & estimator.get_params().keys()})


def _fresh(choice: Choice, **settings: Any) -> Any:
    return configure(clone(choice.estimator), **{key: settings[key] for key in settings.keys() - choice.given})


def make_selector(name: Any, k: int | None = None, seed: int = 0) -> Any:
    """Return the scikit-learn selector that `selector=` would take for `name`, keeping `k` columns; None for 'none'."""
    if (choice := resolve("selector", name)).estimator is None:
        return None
    if not choice.own:
        from fusionpipe.learn.selectors.wrapped import WrappedSelector

        return WrappedSelector(choice.estimator, k, seed)
    return configure(_fresh(choice, random_state=seed), **({"k": k} if k else {}))


def make_classifier(name: Any, seed: int = 0, extras: Sequence[str] = (), memory: float = 3.0) -> Any:
    """Return the scikit-learn classifier that `clf=` and `extras=` would take. It expects standardised columns."""
    choice = resolve("classifier", name)
    for extra in extras:
        check_extra(choice, choose("extra", extra, EXTRAS))
    balance = {"balance": True} if "balance" in extras else {}
    if choice.own:
        classifier, prefix = _fresh(choice, random_state=seed, memory=memory, **balance), ""
    else:
        classifier, prefix = WrappedClassifier(clone(choice.estimator), bool(balance), seed), "estimator__"
    return Tuned(classifier, prefix + _tunable(choice), seed) if "tune" in extras else classifier

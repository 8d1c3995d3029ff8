"""The naive Bayes kinds. Only their parameters are stored: the tally is counted from the rows, and follows them."""

from functools import cached_property, reduce
from itertools import product
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from pydantic import Field

from app.errors import InvalidInput, TooLarge
from app.index.arrays import Array, Doubles, Ints
from app.index.space import refuse_value
from app.index.stored import Stored
from app.models.base import Choice, ClassifierSettings, Model, Naming, choices, widened
from app.models.calibration import SOFTMAX
from app.models.examples import Examples
from app.models.likelihoods import (
    BERNOULLI,
    GAUSSIAN,
    MULTINOMIAL,
    NAMES,
    Terms,
    class_variances,
    common_offsets,
    guess_likelihoods,
    observed,
)
from app.models.tally import Tally
from app.models.validation import FOLDS, Trials, can_validate, deal_folds
from app.sparse import Matrix, Sparse, dense, values_of

Smoothing: TypeAlias = Choice[Annotated[float, Field(ge=0, le=1e9)]]

_MOST_TALLIED = 2**25
_MOST_EXPLAINED, _MOST_DESCRIBED = 100, 10**6
_FIXED = {"gaussian_nb": GAUSSIAN, "multinomial_nb": MULTINOMIAL, "bernoulli_nb": BERNOULLI}


class _Settings(ClassifierSettings):
    priors: list[Annotated[float, Field(ge=0, le=1)]] | None = Field(None, description="In the order of the classes.")


class GaussianSettings(_Settings):
    kind: Literal["gaussian_nb"]
    var_smoothing: Smoothing = None


class MultinomialSettings(_Settings):
    kind: Literal["multinomial_nb"]
    alpha: Smoothing = None


class BernoulliSettings(_Settings):
    kind: Literal["bernoulli_nb"]
    alpha: Smoothing = None
    binarize: float = 0.0


class MixedSettings(_Settings):
    kind: Literal["naive_bayes"]
    var_smoothing: Smoothing = None
    alpha: Smoothing = None


BayesSettings: TypeAlias = GaussianSettings | MultinomialSettings | BernoulliSettings | MixedSettings


def _priors(given: list[float] | None, examples: Examples) -> Doubles:
    by_code = np.zeros(len(examples.labels) if given else 0)
    if given is not None and len(examples.order):
        if len(given) != len(examples.order) or abs(sum(given) - 1) > 1e-6:
            rule = f"send one for each of the {len(examples.order)} classes, adding up to 1"
            raise InvalidInput(
                "invalid_model", f"there are {len(given)} priors, which add up to {sum(given):g}; {rule}"
            )
        by_code[examples.order] = given
    return by_code


def _grid(settings: BayesSettings, likelihoods: Array) -> list[dict[str, Any]]:
    """Only the mixed kind tunes what is left out. The others take scikit-learn's defaults."""
    usual: dict[str, list[Any]] = {"var_smoothing": [1e-9], "alpha": [1.0]}
    if settings.kind == "naive_bayes":
        usual["var_smoothing"] += [1e-6, 1e-4, 1e-2, 0.1] if (likelihoods != BERNOULLI).any() else []
        usual["alpha"] += [0.1] if (likelihoods != GAUSSIAN).any() else []
    axes = {name: choices(getattr(settings, name)) or each for name, each in usual.items() if hasattr(settings, name)}
    if settings.kind == "naive_bayes" and (likelihoods == MULTINOMIAL).any():
        axes["counts"] = ["multinomial", "gaussian"]
    fixed = settings.model_dump(include={"binarize", "priors"}, exclude_none=True)
    return [dict(zip(axes, values, strict=True)) | fixed for values in product(*axes.values())]


class Bayes(Model):
    kind: Literal["gaussian_nb", "multinomial_nb", "bernoulli_nb", "naive_bayes"]
    likelihoods: Stored
    priors: Stored
    """By class code; empty to take them from the counts."""
    sparse: bool
    offsets: Stored
    """Taken from the Gaussian features that every sparse row has, since those cannot be centred later; or none."""
    tally: Any = Field(None, exclude=True)

    @classmethod
    def fit(cls, settings: BayesSettings, examples: Examples) -> "Bayes":
        trials, count = Trials(examples, settings.scoring) if can_validate(examples) else None, len(examples.truths)
        sample = examples.vectors(np.arange(0, count, 1 + int(count / (2**24 / examples.width + 2000))))
        if settings.kind == "bernoulli_nb" and settings.binarize < 0 and isinstance(sample, Sparse):
            raise InvalidInput("invalid_model", "on sparse rows, binarize must be 0 or more")
        fixed = _FIXED.get(settings.kind)
        guessed = guess_likelihoods(sample) if fixed is None else np.full(sample.shape[1], fixed, np.int8)
        grid, priors = _grid(settings, guessed), _priors(settings.priors, examples)
        offsets = common_offsets(sample, guessed)

        def candidate(parameters: dict[str, Any], tally: Tally | None = None) -> "Bayes":
            likelihoods = np.where(
                (guessed == MULTINOMIAL) & (parameters.get("counts") == "gaussian"), GAUSSIAN, guessed
            )
            shape = {
                "likelihoods": likelihoods,
                "priors": priors,
                "offsets": offsets,
                "sparse": isinstance(sample, Sparse),
            }
            return cls(kind=settings.kind, parameters=parameters, tally=tally, **shape)

        model, folds = candidate(grid[0]).emptied(), deal_folds(examples.truths)
        parts = [model] * FOLDS
        for some, vectors in examples.blocks():
            model._check(vectors, some)
            for fold, at in enumerate(np.flatnonzero(folds[some] == each) for each in range(FOLDS)):
                parts[fold] = parts[fold].with_rows(vectors[at], examples.truths[some[at]])
        model = candidate(grid[0], reduce(Tally.plus, (part.tally for part in parts)))
        if not trials:
            return model
        tallies = [reduce(Tally.plus, (part.tally for part in parts[:f] + parts[f + 1 :])) for f in range(FOLDS)]
        tests = [examples.vectors(split.test) for split in trials.splits]
        for parameters in grid:
            outputs = (
                candidate(parameters, tally).predict(test, len(examples.labels))
                for tally, test in zip(tallies, tests, strict=True)
            )
            trials.add(parameters, np.concatenate(list(outputs)))
        model = candidate(trials.best, model.tally)
        model.validation, model.calibration = trials.conclude(model.shares, settings.calibrate, settings.priors is None)
        return model

    def _with(self, tally: Tally, sparse: bool) -> "Bayes":
        """Not `model_copy`, which would keep the cached terms."""
        fields: dict[str, Any] = {name: getattr(self, name) for name in Bayes.model_fields}
        return Bayes(**fields | {"tally": tally, "sparse": sparse})

    def among(self, order: Ints) -> "Bayes":
        """Priors that were given before there were rows take hold once there are as many classes."""
        if self.priors.any() or len(given := self.parameters.get("priors", ())) != len(order) or not given:
            return self
        model = self._with(self.tally, self.sparse)
        model.priors = np.bincount(order, given).astype(np.float64)
        return model

    def emptied(self) -> "Bayes":
        return self._with(Tally.none(len(self.likelihoods)), self.sparse)

    def _check(self, vectors: Matrix, places: Ints | None = None) -> None:
        values = values_of(vectors)
        if self.kind == "multinomial_nb" and values.min(initial=0) < 0:
            rule = "but multinomial naive Bayes takes counts, which are never negative; use gaussian_nb"
            refuse_value(vectors, values >= 0, rule, places)

    def with_rows(self, vectors: Matrix, codes: Array, sign: int = 1, places: Ints | None = None) -> "Bayes":
        """Having learned these rows or, with a sign of −1, forgotten them. `places` numbers them in an error."""
        if not len(codes):
            return self
        self._check(vectors, places)
        if (int(codes.max()) + 1) * len(self.likelihoods) > _MOST_TALLIED:
            raise TooLarge("model_too_large", f"naive Bayes takes classes × features up to {_MOST_TALLIED:,}")
        return self._with(self.tally.plus(Tally.of(self._observe(vectors), codes), sign), isinstance(vectors, Sparse))

    def _observe(self, vectors: Matrix) -> Matrix:
        mixed = self.kind == "naive_bayes"
        if len(self.offsets):
            from scipy.sparse import csr_array

            vectors = Sparse.of(vectors.scipy() - csr_array(np.ones((len(vectors), 1))) @ csr_array(self.offsets[None]))
        return observed(vectors, self.likelihoods, self.parameters.get("binarize", 0.5), mixed)

    @cached_property
    def _terms(self) -> Terms:
        return Terms.of(self.tally, self.likelihoods, self.parameters, self.priors, self.sparse)

    @property
    def cost(self) -> float:
        return 0 if self.sparse else float(8 * self.tally.means.size) if "_terms" in vars(self) else np.inf

    def predict(self, inputs: Matrix, width: int) -> Doubles:
        self._check(inputs)
        scores = self._terms.scores(inputs, self._observe)
        return scores if scores.shape[1] == width else widened(scores, np.arange(scores.shape[1]), width)

    def shares(self, scores: Doubles) -> Doubles:
        return SOFTMAX.probabilities(scores)

    def explain(self, inputs: Matrix, answers: Array, naming: Naming) -> list[dict[str, Any]]:
        terms, scores, explanations = self._terms, self.predict(inputs, len(self.tally.counts)), []
        for q, code in enumerate(answers.tolist()):
            scores[q, code] = -np.inf
            rival = int(scores[q].argmax()) if np.isfinite(scores[q]).any() else code
            values = dense(self._observe(inputs[q : q + 1]))[0]
            parts = terms.by_feature(values, code) - terms.by_feature(values, rival)
            prior = terms.priors[code] - terms.priors[rival]
            top = np.argsort(-np.abs(parts), kind="stable")[:_MOST_EXPLAINED]
            features = [
                {"feature": naming.features[j] if naming.features else j, "log_odds": parts[j]} for j in top.tolist()
            ]
            totals = {"log_odds": prior + parts.sum(), "prior": prior, "other_features": np.delete(parts, top).sum()}
            explanations.append({"against": naming.labels[rival], **totals, "features": features})
        return explanations

    def learned(self, naming: Naming) -> dict[str, Any]:
        order, tally, gaussian = naming.order, self.tally, self.likelihoods == GAUSSIAN
        about = {
            "classes": naming.labels[order],
            "counts": tally.counts[order],
            "priors": np.exp(self._terms.priors[order]),
        }
        if tally.means.size <= _MOST_DESCRIBED:
            about |= {
                "likelihoods": np.array(NAMES)[self.likelihoods],
                "means": tally.means[order] + (self.offsets if len(self.offsets) else 0),
            }
            if gaussian.any():
                about["variances"] = class_variances(tally, gaussian, self.parameters)[order]
        return {name: values.tolist() for name, values in about.items()}

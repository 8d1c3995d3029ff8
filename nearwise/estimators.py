"""scikit-learn estimators whose models live on a server. The key, if it needs one, comes from NEARWISE_API_KEY."""

import os
import secrets
import weakref
from contextlib import suppress
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from nearwise.client import Client
from nearwise.errors import NearwiseError

_MODEL = "model"
_client = cache(Client)
os.register_at_fork(after_in_child=_client.cache_clear)


def _drop(url: str | None, name: str) -> None:
    with suppress(NearwiseError), Client(url, retries=0) as client:
        client.drop(name)


class _Estimator(BaseEstimator):  # type: ignore[misc]
    """Each fit makes a collection, `collection_`. It is dropped with the estimator, unless that has been pickled."""

    kind: str
    url: str | None
    parameters: dict[str, Any] | None
    settings: dict[str, Any] | None

    def _fit(self, X: Any, **truths: Any) -> Self:
        name, model = f"sklearn-{secrets.token_hex(8)}", {"kind": self.kind} | (self.parameters or {})
        _client(self.url).fit(name, X, models={_MODEL: model}, **truths, **self.settings or {})
        if earlier := vars(self).get("_cleanup"):
            earlier()
        self.collection_, self._cleanup = name, weakref.finalize(self, _drop, self.url, name)
        self.n_features_in_ = np.shape(X)[-1]
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if cleanup := state.pop("_cleanup", None):
            cleanup.detach()
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class NearwiseClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """`parameters` are the model's, such as {"k": 5}, and `settings` the collection's, such as {"metric": "cosine"}."""

    def __init__(
        self,
        kind: str = "knn",
        parameters: dict[str, Any] | None = None,
        settings: dict[str, Any] | None = None,
        url: str | None = None,
    ) -> None:
        self.kind, self.parameters, self.settings, self.url = kind, parameters, settings, url

    def fit(self, X: Any, y: Any) -> Self:
        check_classification_targets(y := column_or_1d(y, warn=True))
        self._fit(X, labels=y)
        self.classes_ = np.unique(y)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return _client(self.url).classify(self.collection_, X).labels.astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        if (probabilities := _client(self.url).classify(self.collection_, X).probabilities) is None:
            raise AttributeError("an SVM that is not calibrated has no probabilities")
        return probabilities


class NearwiseRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """As `NearwiseClassifier`, for the kinds `knn_regressor` and `svr`."""

    def __init__(
        self,
        kind: str = "knn_regressor",
        parameters: dict[str, Any] | None = None,
        settings: dict[str, Any] | None = None,
        url: str | None = None,
    ) -> None:
        self.kind, self.parameters, self.settings, self.url = kind, parameters, settings, url

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, targets=column_or_1d(y, dtype=np.float64, warn=True))

    def predict(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return _client(self.url).regress(self.collection_, X).values

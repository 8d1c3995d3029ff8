"""The kinds of model, by the names that users give."""

from typing import Annotated, Any, TypeAlias

from pydantic import Field

from app.models.base import Model
from app.models.bayes import Bayes, BayesSettings
from app.models.knn import Knn, KnnRegressorSettings, KnnSettings
from app.models.svm.model import Svm
from app.models.svm.settings import SvmSettings, SvrSettings

ModelSettings: TypeAlias = Annotated[
    KnnSettings | KnnRegressorSettings | BayesSettings | SvmSettings | SvrSettings, Field(discriminator="kind")
]


class Unfitted(Model):
    """Stands for a model that the rows could not support, until a fit finds that they can."""

    reason: str


AnyModel: TypeAlias = Annotated[Unfitted | Knn | Bayes | Svm, Field(union_mode="left_to_right")]
MODELS: dict[str, Any] = {
    **dict.fromkeys(["knn", "knn_regressor"], Knn),
    **dict.fromkeys(["gaussian_nb", "multinomial_nb", "bernoulli_nb", "naive_bayes"], Bayes),
    **dict.fromkeys(["svm", "svr"], Svm),
}

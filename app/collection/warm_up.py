"""Loading or compiling every kernel before the first request needs it."""

import numpy as np

from app.collection.classes import Classes
from app.collection.fitted import Fitted, Source
from app.collection.intake import Counters, numbered
from app.collection.settings import Settings
from app.index.arrays import EVERY_ROW, Neighbours
from app.index.corrections import CorrectionName
from app.index.faiss_kinds import rerank
from app.index.kinds import IndexKind
from app.index.metrics import EUCLIDEAN
from app.models.calibration import SOFTMAX
from app.models.examples import Nearest
from app.models.knn import Knn
from app.rows import Sent
from app.shard.messages import Search, Shaping
from app.sparse import Matrix, Sparse


def _use(vectors: Matrix, kind: IndexKind, correction: CorrectionName = "none") -> None:
    rows, settings = numbered(Sent(vectors), Counters()), Settings(kind=kind, hubness_correction=correction, shards=0)
    fitted = Fitted.on_rows("", settings, settings.space([vectors]), Classes(), Source.of(rows))
    fitted.add([numbered(Sent(vectors[:1]), Counters().after(rows))])
    fitted.shard.search(Search(1, 0.9), fitted.place(vectors[:1]))
    fitted.shard.search(Search(1, 1, shaping=Shaping(0, None, 1, 0.5)), fitted.place(vectors[:1]))


def warm_up() -> None:
    vectors = np.random.default_rng(0).normal(size=(1000, 32))
    _use(vectors[:256], "graph")
    _use(vectors.astype(np.float32), "brute")
    _use(vectors[:40], "kd_tree", "csls")
    _use(vectors[:40], "ball_tree")
    _use(Sparse.of(vectors[:2]), "brute", "csls")
    SOFTMAX.probabilities(Knn.untuned("knn", "none").predict(Nearest(np.zeros((2, 2), np.int32), np.ones((2, 2))), 1))
    # The one kernel of the FAISS kinds is called by itself, so that FAISS is not imported.
    none, nodes, (beams, distances) = np.empty((0, 1), np.float32), np.empty(0, np.int32), Neighbours.blank(0, 1)
    rerank((EUCLIDEAN, none, nodes, nodes), EVERY_ROW, none, beams, none, False, (beams, distances, np.empty(0)))

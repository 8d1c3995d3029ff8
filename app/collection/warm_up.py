"""Loading or compiling every kernel before the first request needs it."""

import numpy as np

from app.collection.fitted import Fitted
from app.collection.intake import Counters, Sent, numbered
from app.collection.settings import Settings
from app.shard.messages import Search, Shaping


def warm_up() -> None:
    vectors = np.random.default_rng(0).normal(size=(256, 32))
    rows, settings = numbered(Sent(vectors, labels=[0, 1] * 128), Counters()), Settings(kind="graph")
    fitted = Fitted.on_rows("", settings, [rows], len(rows)).with_models(settings)
    fitted.shard.fit_index("brute", 1)
    fitted.add([numbered(Sent(vectors.astype(np.float32)), Counters().after(rows))])
    fitted.shard.search(Search(1, 1, shaping=Shaping(0, None, 1, 0.5)), fitted.place(vectors[:1]))

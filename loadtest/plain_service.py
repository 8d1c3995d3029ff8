"""The service that one would write in an afternoon: FastAPI, Pydantic and the FAISS index in $INDEX_FILE."""

import os

import faiss
import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

faiss.omp_set_num_threads(1)
index = faiss.read_index(os.environ["INDEX_FILE"])
app = FastAPI()


class Query(BaseModel):
    vector: list[float]
    k: int
    effort: int


class Result(BaseModel):
    ids: list[int]
    distances: list[float]


class Reply(BaseModel):
    results: list[Result]


@app.get("/ready")
async def ready() -> bool:
    return True


# On one core, `async` is the faster choice: it spares a change of thread.
@app.post("/query")
async def query(request: Query) -> Reply:
    effort = faiss.SearchParametersHNSW(efSearch=request.effort)
    distances, ids = index.search(np.array([request.vector], np.float32), request.k, params=effort)
    return Reply(results=[Result(ids=ids[0].tolist(), distances=distances[0].tolist())])

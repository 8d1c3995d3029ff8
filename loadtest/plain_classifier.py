"""Naive Bayes as one would serve it with FastAPI, Pydantic and scikit-learn alone."""

from fastapi import FastAPI
from pydantic import BaseModel
from sklearn.datasets import load_breast_cancer
from sklearn.naive_bayes import GaussianNB

app, model = FastAPI(), GaussianNB().fit(*load_breast_cancer(return_X_y=True))


class Query(BaseModel):
    vector: list[float]


@app.get("/ready")
async def ready() -> dict:
    return {}


@app.post("/classify")
async def classify(query: Query) -> dict:
    shares = model.predict_proba([query.vector])
    return {"labels": model.classes_[shares.argmax(axis=1)].tolist(), "probabilities": shares.tolist()}

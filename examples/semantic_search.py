"""Search sentences by meaning, with the all-MiniLM-L6-v2 embedding model, which is downloaded on first use.

uv run python examples/semantic_search.py ["a question"] [FILE, with a passage on each line]
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from nearwise import Client

MODEL = "Xenova/all-MiniLM-L6-v2"
PASSAGES = [
    "Refunds reach your card within five working days.",
    "Reset your password from the sign-in page.",
    "Parcels are delivered from Monday to Saturday.",
    "The warranty covers manufacturing faults for two years.",
    "You can change your address until the order is packed.",
    "Invoices are under Account, then Billing.",
]


def embed(texts: list[str]) -> np.ndarray:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model_quantized.onnx"))

    def mean_of_tokens(ids: np.ndarray) -> np.ndarray:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return session.run(None, inputs)[0][0].mean(axis=0)

    return np.array([mean_of_tokens(np.array([each.ids])) for each in tokenizer.encode_batch(texts)])


question = sys.argv[1] if len(sys.argv) > 1 else "When do I get my money back?"
passages = Path(sys.argv[2]).read_text(encoding="utf-8-sig").splitlines() if len(sys.argv) > 2 else PASSAGES
vectors = embed([question, *passages])

with Client() as client:
    metadata = [{"text": text} for text in passages]
    client.fit("example-passages", vectors[1:], metadata=metadata, metric="cosine", replace=True)
    found = client.query("example-passages", vectors[0], k=3, include=["metadata"])

for distance, row in zip(found.distances[0], found.metadata[0], strict=True):
    print(f"{distance:.2f}  {row['text']}")

"""Real data sets, built from Debian packages and two public models, and cached. It needs `apt-get`, but not root."""

import gzip
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import faiss
import numpy as np
import platformdirs

CACHE = platformdirs.user_cache_path("nearwise-datasets")


class Dataset(NamedTuple):
    name: str
    metric: str
    rows: np.ndarray
    queries: np.ndarray
    truth: np.ndarray
    """The 100 nearest rows to each query, from FAISS's exact search."""
    labels: np.ndarray
    """Of the rows and then the queries; empty where the source has none."""

    def recall(self, found: np.ndarray) -> float:
        """The share of the rows found for the first queries that are as near as the true k-th."""
        found = np.asarray(found, np.int64)
        queries = self.queries[: len(found), None].astype(np.float64)
        gaps, true = (
            ((self.rows[at] - queries) ** 2).sum(axis=2) for at in (found, self.truth[: len(found), : found.shape[1]])
        )
        return float(np.mean((found >= 0) & (gaps <= true.max(axis=1, keepdims=True))))


def synthetic(count: int, dim: int, latent: int = 16) -> np.ndarray:
    """Seeded float32 rows near a subspace of `latent` dimensions, as real data tends to be."""
    rng = np.random.default_rng(0)
    basis = rng.standard_normal((latent, dim), np.float32)
    rows = rng.standard_normal((count, latent), np.float32) @ basis
    for part in np.array_split(rows, 1 + count // 100_000):
        part += 0.1 * rng.standard_normal(part.shape, np.float32)
    return rows


def _unpack(folder: Path, *packages: str) -> Path:
    subprocess.run(["apt-get", "download", *packages], cwd=folder, check=True)
    for archive in folder.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", archive, folder], check=True)
    return folder / "usr" / "share"


def _embed(texts: list[str]) -> np.ndarray:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.enable_truncation(32)
    tokenizer.no_padding()
    session = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model_quantized.onnx"))
    tokens = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    lengths, vectors = np.array([len(each) for each in tokens]), np.empty((len(texts), 384), np.float32)
    for length in np.unique(lengths):
        same = np.flatnonzero(lengths == length)
        for part in np.array_split(same, -(-len(same) // 32)):
            ids = np.array([tokens[i] for i in part], np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors[part] = session.run(None, inputs)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def glosses() -> tuple[list[str], np.ndarray]:
    """WordNet 3.0 (Princeton University) senses as text, in random order, labelled by lexicographer file."""
    texts, labels = [], []
    with tempfile.TemporaryDirectory() as folder:
        source = _unpack(Path(folder), "wordnet-base") / "wordnet"
        for part in ("noun", "verb", "adj", "adv"):
            for line in (source / f"data.{part}").read_text().splitlines():
                if not line.startswith(" "):
                    head, gloss = line.split("|", 1)
                    _, label, _, _, word, *_ = head.split()
                    texts.append(f"{word.replace('_', ' ')}: {gloss.split(';')[0].strip()}")
                    labels.append(int(label))
    order = np.random.default_rng(7).permutation(len(texts))
    return [texts[i] for i in order], np.array(labels)[order]


def _wordnet(_: Path) -> tuple[np.ndarray, np.ndarray]:
    texts, labels = glosses()
    return _embed(texts), labels


def _fashion(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Fashion-MNIST (Zalando Research): the 60,000 training rows, then the 10,000 test rows."""
    source = _unpack(folder, "dataset-fashion-mnist") / "datasets" / "fashion-mnist"

    def read(kind: str, header: int) -> np.ndarray:
        parts = (gzip.decompress((source / f"{part}-{kind}-ubyte.gz").read_bytes()) for part in ("train", "t10k"))
        return np.concatenate([np.frombuffer(part, np.uint8, offset=header) for part in parts])

    return read("images-idx3", 16).reshape(-1, 784).astype(np.float32), read("labels-idx1", 8)


def _photographs(folder: Path, mode: int, longest: int) -> Iterator[np.ndarray]:
    """Of Debian's wallpaper packages."""
    import cv2

    source = _unpack(
        folder, "mate-backgrounds", "lomiri-wallpapers-16.04", "lomiri-wallpapers-20.04", "ukui-wallpapers"
    )
    for path in sorted((source / "backgrounds").rglob("*.jpg")):
        scale = min(1, longest / max((image := cv2.imread(str(path), mode)).shape))
        yield cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _sift(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    import cv2

    detector = cv2.SIFT_create(40_000, contrastThreshold=0.005)
    found = [detector.detectAndCompute(image, None)[1] for image in _photographs(folder, cv2.IMREAD_GRAYSCALE, 2400)]
    return np.random.default_rng(7).permutation(np.concatenate([rows for rows in found if rows is not None])), np.empty(
        0
    )


def _patches(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Squares of 4 × 4 colour pixels that do not overlap, less those that are nearly flat."""
    import cv2

    found = []
    for image in _photographs(folder, cv2.IMREAD_COLOR, 2400):
        squares = np.lib.stride_tricks.sliding_window_view(image, (4, 4), (0, 1))[::4, ::4].reshape(-1, 3, 16)
        found.append(squares[np.ptp(squares, axis=2).max(axis=1) > 16].reshape(-1, 48))
    return np.random.default_rng(7).permutation(np.concatenate(found))[:1_002_000].astype(np.float32), np.empty(0)


def _tokens(_: Path) -> tuple[np.ndarray, np.ndarray]:
    """The token embeddings of multilingual BERT (Google)."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("google-bert/bert-base-multilingual-cased", "model.safetensors"), "np") as file:
        vectors = np.random.default_rng(7).permutation(file.get_tensor("bert.embeddings.word_embeddings.weight"))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.empty(0)


SOURCES = {
    "wordnet": (_wordnet, "cosine", 2000),
    "fashion": (_fashion, "euclidean", 10_000),
    "sift": (_sift, "euclidean", 2000),
    "tokens": (_tokens, "cosine", 2000),
    "patches": (_patches, "euclidean", 2000),
}


def load(name: str) -> Dataset:
    build, metric, held = SOURCES[name]
    if not (path := CACHE / f"{name}.npz").exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            vectors, labels = build(Path(folder))
            rows, queries = vectors[:-held], vectors[-held:]
            # Cosine rows have length 1, so the Euclidean order is theirs too.
            np.savez(
                Path(folder) / name, rows=rows, queries=queries, truth=faiss.knn(queries, rows, 100)[1], labels=labels
            )
            (Path(folder) / path.name).replace(path)
    with np.load(path) as arrays:
        return Dataset(name, metric, **arrays)

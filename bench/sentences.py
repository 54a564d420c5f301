"""Real sentence embeddings in two widths, built from public dictionaries and models.

The sentences come from Debian's `wordnet-base` (Princeton WordNet 3.0) and `dict-gcide` (the GNU
Collaborative International Dictionary of English).
"""

from __future__ import annotations

import gzip
import importlib.metadata
import os
import re
from pathlib import Path

import numpy as np

WORDNET = Path(os.environ.get("WORDNET", "/usr/share/wordnet"))
GCIDE = Path(os.environ.get("GCIDE", "/usr/share/dictd/gcide.dict.dz"))
COUNT, FEWEST_WORDS, MOST_WORDS = 500_000, 3, 24


def sentences() -> list[str]:
    """Returns distinct definitions and examples of use, in a random order."""
    texts = []
    for part in ("noun", "verb", "adj", "adv"):
        lines = (WORDNET / f"data.{part}").read_text().splitlines()
        texts += [line.partition("| ")[2] for line in lines if line[0] != " "]
    entries = gzip.decompress(GCIDE.read_bytes()).decode("latin-1")
    texts.append(re.sub(r"\[[^\]]*\]|\\[^\\\n]*\\|--[A-Z]\S*", ";", entries))
    pieces = (re.findall(r"[A-Za-z][a-z']*", p) for text in texts for p in re.split("[.;]", text))
    found = sorted({" ".join(words[:MOST_WORDS]) for words in pieces if len(words) >= FEWEST_WORDS})
    return [found[i] for i in np.random.default_rng(0).permutation(len(found))[:COUNT]]


def _unit(X: np.ndarray) -> np.ndarray:
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def _tokens(tokenizer: Path | str, marked: bool) -> list[list[int]]:
    """If they are `marked`, the sentences get the tokens for their beginnings and ends."""
    from tokenizers import Tokenizer

    compiled = Tokenizer.from_file(str(tokenizer)).compile()
    encodings = compiled.encode_batch(sentences(), add_special_tokens=marked, padding=None)
    return [encoding.ids for encoding in encodings]


def sentences256() -> np.ndarray:
    """WordLlama's package holds its model, which averages a vector for each token."""
    from safetensors.numpy import load_file

    folder = Path(str(importlib.metadata.distribution("wordllama").locate_file("wordllama")))
    weights = load_file(folder / "weights" / "l2_supercat_256.safetensors")["embedding.weight"]
    tokens = _tokens(folder / "tokenizers" / "l2_supercat_tokenizer_config.json", marked=False)
    vectors = weights.astype(np.float32)
    return _unit(np.array([vectors[ids].sum(axis=0) for ids in tokens]))


def sentences384() -> np.ndarray:
    """This runs the transformer all-MiniLM-L6-v2, on sentences of one length at a time."""
    import onnxruntime
    from huggingface_hub import hf_hub_download

    name = "Xenova/all-MiniLM-L6-v2"
    tokens = _tokens(hf_hub_download(name, "tokenizer.json"), marked=True)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    model = hf_hub_download(name, "onnx/model_quantized.onnx")
    session = onnxruntime.InferenceSession(model, options)
    lengths, X = np.array([len(ids) for ids in tokens]), np.empty((len(tokens), 384), np.float32)
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for batch in np.array_split(alike, 1 + len(alike) * length // 1024):
            ids = np.array([tokens[i] for i in batch])
            inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
            X[batch] = session.run(None, inputs)[0].mean(axis=1)
    return _unit(X)

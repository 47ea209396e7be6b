"""Class names to label embeddings."""

import re
from collections.abc import Sequence

import numpy as np

from features.errors import UserError


def tidy(name: str) -> str:
    """`ApplyEyeMakeup` and `apply_eye_makeup` both become `apply eye makeup`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z])|_", " ", name)
    return " ".join(spaced.lower().split())


def embed_names(names: Sequence[str], model: str) -> np.ndarray:
    """Unit vectors, (names, dim), from a sentence-transformers model on the hub or in a folder."""
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        encoder = SentenceTransformer(model, device="cpu", model_kwargs={"use_safetensors": True})
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load the text model {model}: {str(error).splitlines()[0]} "
            "Connect once, or pass --text-model with a folder that holds a copy."
        ) from error
    return encoder.encode([tidy(name) for name in names], normalize_embeddings=True, show_progress_bar=False)

"""Class names to vectors: a language model's, or those of a backbone's own text tower."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from features.backbones.files import BackboneFiles
from features.backbones.naming import backbone_named
from features.backbones.text_runtime import open_text_tower
from features.catalogue import open_clip_repository, uses_transformers
from features.errors import DamagedError, UserError
from features.recipe import Backbone
from features.storage import digest, read_record, write_record

PROMPTS = ("{}", "a video of {}.", "a video of a person {}.")


def tidy(name: str) -> str:
    """`ApplyEyeMakeup` and `apply_eye_makeup` both become `apply eye makeup`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z])(?=[A-Z][a-z])|_", " ", name)
    return " ".join(spaced.lower().split())


def embed_classes(
    backbone: Backbone | str, names: Sequence[str], workdir: Path, prompts: Sequence[str] = PROMPTS
) -> np.ndarray | None:
    """Unit vectors, (names, dim), in one stream's own space; None if it has no text tower.

    Each is the mean over `prompts` of a name or description, and is kept in the work folder.
    """
    backbone = backbone_named(backbone) if isinstance(backbone, str) else backbone
    if not (uses_transformers(backbone.name) or open_clip_repository(backbone.name)):
        return None
    texts = [[prompt.replace("{}", tidy(name)) for prompt in prompts] for name in names]
    paths = [backbone.folder(workdir) / "texts" / f"{digest(forms)}.json" for forms in texts]
    vectors = {}
    for path in paths:
        with suppress(FileNotFoundError, DamagedError, KeyError):
            vectors[path] = read_record(path)["vector"]
    if missing := {path: forms for path, forms in zip(paths, texts, strict=True) if path not in vectors}:
        embed = open_text_tower(BackboneFiles(replace(backbone, image_size=None), workdir))
        for path, forms in missing.items():
            vectors[path] = _unit(_unit(embed(forms)).mean(0)).tolist() if embed else None
            write_record(path, vector=vectors[path])
    return None if None in vectors.values() else np.array([vectors[path] for path in paths], np.float32)


def embed_names(names: Sequence[str], model: str) -> np.ndarray:
    """Unit vectors, (names, dim), from a sentence-transformers model on the hub or in a folder."""
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    for is_local in (True, False):  # offline, asking the hub about a cached model stalls for minutes
        try:
            encoder = SentenceTransformer(
                model, device="cpu", local_files_only=is_local, model_kwargs={"use_safetensors": True}
            )
            return encoder.encode(list(map(tidy, names)), normalize_embeddings=True, show_progress_bar=False)
        except (OSError, ValueError) as error:
            cause = error
    raise UserError(
        f"Cannot load the text model {model}: {str(cause).splitlines()[0]} "
        "Connect once, or pass --text-model with a folder that holds a copy."
    ) from cause


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)

"""What the report's pictures show of the two papers' models, as plain records."""

from typing import Any

import numpy as np
import torch

from features import thumbnails
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.evaluator import embed_clips
from pipeline.evaluation.stored_memory import StoredMemory

WAY, SHOT, SHOWN_VIDEOS = 5, 3, 3
SEARCHED_VIDEOS, FAVOURITES = 200, 10


@torch.no_grad()
def memory_episode(method: Any, clips: Clips, seed: int, device: str) -> dict[str, Any]:
    """CMN's memory after each write of the first test episode, and its attention over the first videos."""
    if not (shot := clips.sampler.largest_shot(WAY, SHOT)):
        return {}
    drawn = clips.sampler.shared("test", WAY, shot, 1, seed)
    episode = clips.subset([*drawn.support[0], *drawn.query[0]])
    bank, order = embed_clips(method, episode, device), torch.arange(len(episode), device=device)[None]
    labels = torch.from_numpy(drawn.support_labels).to(device)
    # A later write may evict an earlier one, so each step is read off a memory that ends with it.
    memories = [method.remember(bank, order[:, :n], labels[:n]) for n in range(1, len(episode))]
    memory, blends = memories[-1]
    slot = int(memory.read(bank.compare(order[:, -1:], order[:, :-1], left="key", right="parts")).argmax())
    return {
        "way": WAY,
        "videos": episode.ids,
        "labels": episode.labels,
        "slots": [int(state.slot_of[0, -1]) for state, _ in memories],
        "blends": blends[0].tolist(),
        "nearest_slot": slot,
        "prediction": episode.labels[int(memory.values[0, slot])],
        "attention": [_attention(method, episode, n, device).tolist() for n in range(SHOWN_VIDEOS)],
    }


@torch.no_grad()
def favourite_frames(method: Any, clips: Clips, device: str) -> list[list[tuple[str, int]]]:
    """For each descriptor, the frames that it weighs most, one a video: (video, number of the thumbnail)."""
    videos = range(0, len(clips), -(-len(clips) // SEARCHED_VIDEOS))
    weights = [_attention(method, clips, video, device) for video in videos]
    strongest = np.stack([shares.max(0) for shares in weights])  # (videos, descriptors)
    return [
        [(clips.ids[videos[n]], int(weights[n][:, descriptor].argmax())) for n in ranking[:FAVOURITES]]
        for descriptor, ranking in enumerate(np.argsort(-strongest.T, kind="stable"))
    ]


def _attention(method: Any, clips: Clips, video: int, device: str) -> np.ndarray:
    """(frames, descriptors), for the frames that have thumbnails."""
    weights = method.attention(*clips.batch([video], device))[0].cpu().numpy()
    return weights[:: thumbnails.stride(len(weights))]


def strongest_reads(
    method: Any, queries: torch.Tensor, memory: StoredMemory, seed: int
) -> list[list[tuple[int, float]]]:
    """Figure 4: for each query, the three rows of the external memory that it reads most, with weights."""
    rows = memory.sample_rows(method.settings.external_slots, torch.Generator().manual_seed(seed))
    top = method.external_attention(queries, memory.pairs(rows)).topk(min(3, len(rows)))
    return [
        list(zip(rows[slots].tolist(), weights, strict=True))
        for slots, weights in zip(top.indices.tolist(), top.values.tolist(), strict=True)
    ]

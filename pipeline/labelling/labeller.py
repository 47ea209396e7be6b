"""Features of examples and of new videos to labels with calibrated confidences."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from models.bank import Bank
from models.episodic import Episodes, EpisodicMethod
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.evaluator import embed_clips, score_episodes

MIN_HELD_OUT, HELD_OUT_BUDGET = 50, 500**3
QUERY_BATCH = 256
OWN_MARGIN = 8.0  # log-odds given to an example against itself, where nothing can be held out


@dataclass(frozen=True)
class Prediction:
    video: str
    label: str  # "" for a video that cannot be read
    confidence: float | None = None
    runner_up: str = ""
    runner_up_confidence: float | None = None
    nearest_example: str = ""  # the most similar example of that label
    problem: str = ""


class Labeller:
    def __init__(self, method: EpisodicMethod, examples: Clips, device: str) -> None:
        self._method, self._examples, self._device = method, examples, device
        self._labels = torch.from_numpy(examples.classes).to(device)
        self._bank = embed_clips(method, examples, device, n_episodes=0)

    @cached_property
    def held_out(self) -> tuple[Tensor, Tensor]:
        """Scores and answers of examples, each judged by all the others. A class's only example has none."""
        everyone = torch.arange(len(self._labels), device=self._device)
        eligible = everyone[self._labels.bincount()[self._labels] > 1]
        # Each is a fit of its own, so large example sets hold out an even sample.
        count = min(len(eligible), max(MIN_HELD_OUT, HELD_OUT_BUDGET // len(everyone) ** 2))
        chosen = eligible[torch.linspace(0, len(eligible) - 1, count).round().long()]
        bank = Bank(self._bank.fields, n_episodes=len(chosen))
        scores = [everyone.new_zeros(0, len(self._examples.class_names), dtype=torch.float)]
        # Examples are sorted by class, so leaving out any one of a class leaves the same labels.
        for label in self._labels[chosen].unique():
            out = chosen[self._labels[chosen] == label][:, None]
            support = everyone[:-1] + (everyone[:-1] >= out)
            scores.append(
                score_episodes(self._method, bank, Episodes(support, self._labels[support[0]], out))[:, 0]
            )
        return torch.cat(scores), self._labels[chosen]

    def leave_one_out(self) -> tuple[int, int]:
        """How many held-out examples were right, and how many there were."""
        scores, answers = self.held_out
        return int((scores.argmax(1) == answers).sum()), len(answers)

    def predict(self, videos: Clips) -> list[Prediction]:
        examples, names = self._examples, self._examples.class_names
        example_means, predictions = examples.pooled(self._device), []
        step = max(QUERY_BATCH, len(examples))  # each batch compares the examples with each other again
        for start in range(0, len(videos), step):
            batch = videos.subset(range(start, min(start + step, len(videos))))
            top = (self._scale * self._scores(batch)).softmax(1).topk(2)
            similarities = batch.pooled(self._device) @ example_means.T
            nearest = similarities.masked_fill(self._labels != top.indices[:, :1], -2).argmax(1).tolist()
            rows = zip(batch.ids, top.indices.tolist(), top.values.tolist(), nearest, strict=True)
            for video, (first, second), (sure, less_sure), example in rows:
                predictions.append(
                    Prediction(video, names[first], sure, names[second], less_sure, examples.ids[example])
                )
        return predictions

    def _scores(self, videos: Clips) -> Tensor:
        new = embed_clips(self._method, videos, self._device).fields
        bank = Bank({name: torch.cat([known, new[name]]) for name, known in self._bank.fields.items()})
        support, query = torch.arange(len(bank), device=self._device)[None].split(
            [len(self._labels), len(videos)], 1
        )
        return score_episodes(self._method, bank, Episodes(support, self._labels, query))[0]

    @cached_property
    def _scale(self) -> float:
        """The softmax scale that best predicts the held-out examples."""
        scores, answers = self.held_out
        if not len(answers):
            # Each example against itself shows how far apart this method puts right and wrong classes.
            return OWN_MARGIN / float(
                self._scores(self._examples).topk(2).values.diff().abs().mean().clamp_min(1e-9)
            )
        scales = torch.logspace(-1, 2, 61, device=self._device) / scores.std(1).mean().clamp_min(1e-9)
        # Smoothing by the rule of succession keeps a few right answers from meaning certainty.
        losses = [
            F.cross_entropy(scale * scores, answers, label_smoothing=1 / (len(answers) + 2))
            for scale in scales
        ]
        return float(scales[torch.stack(losses).argmin()])

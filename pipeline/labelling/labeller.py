"""Any episodic method as a classifier, with confidences calibrated on held-out examples."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.stats import binomtest
from torch import Tensor

from models.bank import Bank
from models.episodic import Episodes
from pipeline.evaluation.clips import Clips
from pipeline.evaluation.evaluator import embed_clips, score_episodes
from pipeline.labelling.verdicts import Estimate, Verdicts

MIN_HELD_OUT, HELD_OUT_BUDGET = 50, 500**3
QUERY_BATCH = 256
OWN_MARGIN = 8.0  # log-odds given to an example against itself, where nothing can be held out


class Labeller:
    """`examples` are sorted by class."""

    def __init__(self, method: Any, examples: Clips, device: str) -> None:
        self._method, self._examples, self._device = method, examples, device
        self._labels = torch.from_numpy(examples.classes).to(device)
        self._bank = embed_clips(method, examples, device, n_episodes=0)
        self._names = self._bank.names
        self._classes = torch.arange(len(examples.class_names), device=device)[None]

    def judge(self, videos: Clips, none: int | None) -> Verdicts:
        """Only negative examples, the class numbered `none`, let such a method say none of these."""
        examples, n_classes = self._examples, len(self._examples.class_names)
        probabilities, nearest = np.zeros((len(videos), n_classes)), np.zeros((len(videos), n_classes), int)
        example_means = examples.pooled(self._device)
        step = max(QUERY_BATCH, len(examples))  # each batch compares the examples with each other again
        for start in range(0, len(videos), step):
            rows = range(start, min(start + step, len(videos)))
            batch = videos.subset(rows)
            probabilities[rows] = (self._scale * self._scores(batch)).softmax(1).cpu().numpy()
            similarities = (batch.pooled(self._device) @ example_means.T).cpu().numpy()
            for label in range(n_classes):
                members = np.flatnonzero(examples.classes == label)
                nearest[rows, label] = members[similarities[:, members].argmax(1)]
        known = np.ones(len(videos)) if none is None else 1 - probabilities[:, none]
        least_sure = np.argsort(probabilities.max(1), kind="stable")
        is_none = probabilities.argmax(1) == (-1 if none is None else none)
        return Verdicts(probabilities, known, is_none, nearest, lambda: least_sure, self._estimate)

    def _estimate(self) -> Estimate | None:
        chosen, scores = self._held_out
        if not len(chosen):
            return None
        held_out, truth = np.full(len(self._examples), -1), self._examples.classes[chosen]
        held_out[chosen] = scores.argmax(1).cpu().numpy()
        is_right = held_out[chosen] == truth
        labels, sizes = np.unique(truth, return_counts=True)
        accuracy = float(np.mean([is_right[truth == label].mean() for label in labels]))
        worth = round(len(labels) ** 2 / (1 / sizes).sum())  # small classes make the mean less sure
        low, high = binomtest(round(accuracy * worth), worth).proportion_ci(method="wilson")
        doubtful = [(example, int(held_out[example])) for example in chosen[~is_right].tolist()]
        return Estimate(accuracy, min(low, accuracy), max(high, accuracy), held_out, doubtful)

    @cached_property
    def _held_out(self) -> tuple[np.ndarray, Tensor]:
        """Examples, and their scores without their own group. A class's only source cannot be left out."""
        classes, named = self._examples.classes, self._examples.groups
        sources = np.unique(
            [f"+{group}" if group else str(n) for n, group in enumerate(named)], return_inverse=True
        )[1]
        spread = np.bincount(np.unique(np.c_[classes, sources], axis=0)[:, 0])
        eligible = np.flatnonzero(spread[classes] > 1)
        # Each is a fit of its own, so large example sets hold out an even sample.
        count = min(len(eligible), max(MIN_HELD_OUT, HELD_OUT_BUDGET // len(classes) ** 2))
        chosen = eligible[np.linspace(0, len(eligible) - 1, count).round().astype(int)]
        bank = Bank(self._bank.fields, n_episodes=len(chosen))
        bank.names = self._names
        scores = [torch.zeros(0, len(spread), device=self._device)]
        for example in chosen:
            # A class that this source alone shows keeps its examples, so that it can still be mistaken for.
            support = np.flatnonzero((sources != sources[example]) | (spread[classes] == 1))
            scores.append(self._score(bank, support, np.array([example])))
        return chosen, torch.cat(scores)

    def _score(self, bank: Bank, support: np.ndarray, query: np.ndarray) -> Tensor:
        supports, queries = (torch.from_numpy(rows).to(self._device)[None] for rows in (support, query))
        episode = Episodes(supports, self._labels[supports[0]], queries, classes=self._classes)
        return score_episodes(self._method, bank, episode)[0]

    def _scores(self, videos: Clips) -> Tensor:
        new = embed_clips(self._method, videos, self._device).fields
        bank = Bank({name: torch.cat([known, new[name]]) for name, known in self._bank.fields.items()})
        bank.names = self._names
        return self._score(bank, *np.split(np.arange(len(bank)), [len(self._labels)]))

    @cached_property
    def _scale(self) -> float:
        """The softmax scale that best predicts the held-out examples."""
        chosen, scores = self._held_out
        if not len(chosen):
            # Each example against itself shows how far apart this method puts right and wrong classes.
            return OWN_MARGIN / float(
                self._scores(self._examples).topk(2).values.diff().abs().mean().clamp_min(1e-9)
            )
        answers = self._labels[torch.from_numpy(chosen).to(self._device)]
        scales = torch.logspace(-1, 2, 61, device=self._device) / scores.std(1).mean().clamp_min(1e-9)
        # Smoothing by the rule of succession keeps a few right answers from meaning certainty.
        losses = [
            F.cross_entropy(scale * scores, answers, label_smoothing=1 / (len(answers) + 2))
            for scale in scales
        ]
        return float(scales[torch.stack(losses).argmin()])

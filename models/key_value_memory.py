"""KV-MemNN (Miller et al. 2016) as Xu, Zhu and Yang 2017 use it: it needs the external memory to predict."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.fitted import GradientMethod, GradientSettings, Pairs, Support, imprint
from models.registry import register
from models.settings import setting


@dataclass(frozen=True)
class KeyValueSettings(GradientSettings):
    steps: int = setting(300, "Most training steps on a support set; validation picks how many.", ge=0)
    validate_every: int = setting(25, "Steps between validations.", ge=1)
    learning_rate: float = setting(1e-3, "Of Adam.", gt=0)
    hops: int = setting(2, "Reads of the external memory.", ge=1, le=20)
    memory_samples: int = setting(20, "External memories that each query is scored with.", ge=1, le=1000)


@register("kv-memnn", "KV-MemNN", KeyValueSettings, kind="fitted", external="given")
class KeyValueMemory(GradientMethod):
    def start(self, support: Support, generator: torch.Generator) -> None:
        if support.external is None:
            raise ValueError("KV-MemNN cannot work without an external memory.")
        self.external = support.external
        # Each hop adds the values it read to the query, through a map that starts at zero.
        self.hops = nn.Parameter(torch.zeros(self.settings.hops, self.external.label_dim, self.dim))
        self.classifier = nn.Linear(self.dim, support.n_way)
        self.to(support.features.device)
        imprint(self.classifier, support.features, support, sharpness=8)

    def training_logits(self, features: Tensor, external: Pairs | None) -> Tensor:
        assert external
        query, keys = features, external.centred(external.keys)
        for hop in self.hops:
            attention = (self.settings.external_sharpness * external.centred(query) @ keys.T).softmax(-1)
            query = query + F.linear(attention @ external.values, hop.T) / len(hop) ** 0.5
        return self.classifier(query)

    @torch.no_grad()
    def predict(self, queries: Tensor) -> Tensor:
        generator, slots = torch.Generator().manual_seed(0), self.settings.external_slots
        memories = (self.external.sample(slots, generator) for _ in range(self.settings.memory_samples))
        return torch.stack([self.training_logits(queries, memory) for memory in memories])

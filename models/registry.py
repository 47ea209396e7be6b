"""Every method by name. Classes are named as text, so that reading this loads no torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

from models import settings as s


@dataclass(frozen=True)
class Entry:
    target: str  # "module:Class"
    settings: type = s.NoSettings
    kind: Literal["episodic", "fitted"] = "episodic"
    features: Literal["pretrained", "rgb", "flow"] = "pretrained"  # the last two are fine-tuned
    external: Literal["none", "given", "shuffled"] = "none"  # the labels of its external memory
    like: str = ""  # a control takes this model's settings
    fixed: dict[str, Any] = field(default_factory=dict)


def _abstraction(class_name: str = "AbstractionMemory", **options: Any) -> Entry:
    return Entry(f"abstraction_memory:{class_name}", s.AbstractionSettings, "fitted", **options)


METHODS = {
    "rgb-no-memory": Entry("logistic:LogisticRegression", s.LogisticSettings, features="rgb"),
    "flow-no-memory": Entry("logistic:LogisticRegression", s.LogisticSettings, features="flow"),
    "lstm-no-memory": Entry("episode_lstm:EpisodeLstm", s.EpisodeLstmSettings, features="rgb"),
    "nearest-finetune": Entry("nearest:Nearest", features="rgb"),
    "nearest-pretrain": Entry("nearest:Nearest"),
    "matching-net": Entry("matching_net:MatchingNet", s.MatchingNetSettings),
    "maml": Entry("maml:Maml", s.MamlSettings),
    "plain-cmn": Entry("plain_cmn:PlainCmn", s.MemorySettings),
    "lstm-emb": Entry("lstm_embedding:LstmEmbedding", s.LstmEmbeddingSettings),
    "cmn": Entry("cmn:CompoundMemoryNetwork", s.CmnSettings),
    "cmn-untrained": Entry("cmn:CompoundMemoryNetwork", s.CmnSettings, like="cmn", fixed={"steps": 0}),
    "protonet": Entry("protonet:ProtoNet"),
    "simpleshot": Entry("simpleshot:SimpleShot"),
    "logistic-regression": Entry("logistic:LogisticRegression", s.LogisticSettings),
    "otam": Entry("otam:Otam", s.OtamSettings),
    "frame-matching": Entry("frame_matching:FrameMatching"),
    "trx": Entry("trx:Trx", s.TrxSettings),
    "best": Entry("best:Best", s.BestSettings),
    "knn-l1": Entry("knn:NearestL1", kind="fitted"),
    "knn-l2": Entry("knn:NearestL2", kind="fitted"),
    "exemplar-svm": Entry("exemplar_svm:ExemplarSvm", s.SvmSettings, "fitted"),
    "kv-memnn": Entry("key_value_memory:KeyValueMemory", s.KeyValueSettings, "fitted", external="given"),
    "abstraction-memory": _abstraction(external="given"),
    "abstraction-shortcut": _abstraction(
        "AbstractionMemoryWithShortcut", external="given", like="abstraction-memory"
    ),
    "abstraction-no-external": _abstraction(like="abstraction-memory"),
    "abstraction-shuffled": _abstraction(external="shuffled", like="abstraction-memory"),
}

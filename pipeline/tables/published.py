"""The figures that the two papers print, to be shown only as published."""

from typing import NamedTuple


class Published(NamedTuple):
    figures: dict[str, tuple[float, ...]]  # by variant or else model; one for each of the table's usual shots
    setting: str  # what they were measured on
    split: str = ""  # the name of that split, if it can be had


_KINETICS = (
    "Kinetics-100 with all 10,000 clips, a pre-activation ResNet-50 and random training crops, "
    "with 10 frames in Tables 2 to 4 and an unstated number in Table 1"
)
_IMAGENET = (
    "100 ImageNet-21k classes that the paper does not list, with ResNet-200 features and an external memory "
    "of ILSVRC 2012 (in Table 3, of OpenImages with 1,000 and 6,000 labels)"
)

MAIN = Published(
    {
        "rgb-no-memory": (28.7, 36.8, 42.6, 46.2, 48.6),
        "flow-no-memory": (24.4, 27.3, 29.8, 32.0, 33.1),
        "lstm-no-memory": (28.9, 37.5, 43.3, 47.1, 49.0),
        "nearest-finetune": (48.2, 55.5, 59.1, 61.0, 62.6),
        "nearest-pretrain": (51.1, 60.4, 64.8, 67.1, 68.9),
        "matching-net": (53.3, 64.3, 69.2, 71.8, 74.6),
        "maml": (54.2, 65.5, 70.0, 72.1, 75.3),
        "plain-cmn": (57.3, 67.5, 72.5, 74.7, 76.0),
        "lstm-emb": (57.6, 67.9, 72.8, 74.8, 76.2),
        "cmn": (60.5, 70.0, 75.6, 77.3, 78.9),
    },
    _KINETICS,
    "kinetics100",
)
MEMORY_SIZE = Published(
    {
        "mem-64": (52.0, 61.9, 66.5, 69.4, 71.2),
        "mem-128": (53.4, 63.7, 68.9, 71.5, 73.5),
        "mem-512": (55.1, 65.3, 70.1, 72.0, 74.2),
        "mem-2048": (55.0, 65.0, 69.7, 72.4, 74.1),
    },
    _KINETICS,
    "kinetics100",
)
DESCRIPTORS = Published(
    {
        "desc-1": (53.7, 63.5, 68.3, 70.9, 73.3),
        "desc-5": (55.1, 65.3, 70.1, 72.0, 74.2),
        "desc-10": (53.2, 62.9, 68.2, 70.0, 72.3),
    },
    _KINETICS,
    "kinetics100",
)
WAYS = Published(
    {
        "5-way": (55.0, 65.0, 69.7, 72.4, 74.1),
        "6-way": (51.7, 61.8, 66.4, 69.3, 71.2),
        "7-way": (49.5, 59.6, 64.3, 67.1, 68.9),
    },
    _KINETICS,
    "kinetics100",
)
ABSTRACTION = Published(
    {
        "knn-l1": (38.8, 57.0, 62.9),
        "knn-l2": (38.6, 56.4, 62.1),
        "exemplar-svm": (45.1, 62.3, 68.0),
        "kv-memnn": (43.2, 66.6, 72.8),
        "abstraction-memory": (45.8, 68.0, 73.5),
    },
    _IMAGENET,
)
MATCHING = Published(
    {
        "matching-net": (90.1,),
        "abstraction-memory": (93.9,),
    },
    _IMAGENET,
)
LABELS = Published(
    {
        "machine labels, small vocabulary": (66.6,),
        "machine labels, large vocabulary": (67.4,),
        "given labels, small vocabulary": (67.7,),
        "given labels, large vocabulary": (68.2,),
    },
    _IMAGENET,
)

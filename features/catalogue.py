"""What a backbone's name tells without loading anything."""

import os
import re

from features.errors import UserError

RESNET50 = "resnet50"
MOTION = "motion"
ALIASES = {
    "clip": "timm/vit_base_patch32_clip_224.openai",
    "siglip": "google/siglip-base-patch16-224",
    "vjepa2": "facebook/vjepa2-vitl-fpc64-256",
    "xclip": "microsoft/xclip-base-patch32",
    MOTION: MOTION,
    RESNET50: RESNET50,
}
FRAME_MULTIPLES = {  # the first that matches
    r"microsoft/xclip-.*-shot$": 32,
    r"microsoft/xclip-.*-16-frames$|MCG-NJU/videomae-|facebook/timesformer-hr-": 16,
    r"microsoft/xclip-|facebook/timesformer-base-": 8,
    r"facebook/vjepa2-": 2,
}
# Publishers name a checkpoint after the labels that it was trained on.
LABELS_SEEN = {
    "ImageNet": r"^resnet50$|\bin(1|12|21|22)k\b|imagenet|^google/vit-",
    "Kinetics-400": r"\bk400\b|finetuned-kinetics|^microsoft/xclip-(?!.*kinetics-600)",
    "Kinetics-600": r"\bk600\b|kinetics-600",
    "Something-Something": r"finetuned-ssv2|^facebook/vjepa2-.*-ssv2",
    "UCF101": r"\bucf",
    "HMDB51": r"\bhmdb",
    "Diving48": r"\bdiving48\b",
}


def stream_names(text: str) -> list[str]:
    """The full name of each backbone in `A+B`: aliases spelled out, and folders made absolute."""
    names = [_full_name(name.strip()) for name in ([text] if _is_model_folder(text) else text.split("+"))]
    if "" in names or len(set(names)) < len(names):
        raise UserError(f"--backbone {text!r} must name each backbone once, as in xclip+motion.")
    return names


def uses_transformers(name: str) -> bool:
    """Whether this is a hub id or a folder, rather than one of timm's names or ours."""
    return "/" in name and not name.startswith("timm/")


def open_clip_repository(name: str) -> str:
    """Where timm may keep both towers of this model, if it is one of its CLIP ViTs."""
    name = name.removeprefix("timm/")
    is_clip = re.fullmatch(r"vit_\w+_clip_\w+\.\w+", name) and "_ft_" not in name
    return f"timm/{name.replace('_quickgelu', '')}" if is_clip else ""


def frame_multiple(name: str) -> int:
    """What a video model's frame count is rounded to. 1 where only the model's own files can tell."""
    return next((count for sign, count in FRAME_MULTIPLES.items() if re.match(sign, name)), 1)


def keeps_its_features_in_bf16(name: str) -> bool:
    """Whether the hub's weights were measured to keep a mean cosine of 0.9999; see docs/backbones.md."""
    return name in (ALIASES[alias] for alias in (RESNET50, "xclip"))


def trained_on(name: str) -> tuple[str, ...]:
    """The data sets whose labels a backbone, or any stream of `A+B`, is known to have been trained on."""
    plain = [stream.lower().replace("_", "-") for stream in stream_names(name)]
    # The folders above a model's own say nothing about it.
    plain = [os.path.basename(stream) if os.path.isabs(stream) else stream for stream in plain]
    return tuple(data for data, sign in LABELS_SEEN.items() if any(re.search(sign, text) for text in plain))


def _full_name(name: str) -> str:
    if _is_model_folder(name):
        return os.path.abspath(os.path.expanduser(name))
    return ALIASES.get(re.sub(r"[- ]", "", name.lower()), name)


def _is_model_folder(name: str) -> bool:
    return "/" in name and os.path.isfile(os.path.join(os.path.expanduser(name), "config.json"))

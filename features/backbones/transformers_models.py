"""Image, image-text and video models through Transformers' own classes, so no remote code can run.

Each adapter takes (runs, frames, 3, height, width) and gives a row for each frame. A run's rows average
to the vector that the library gives for it.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn

from features.backbones.hub import fetch_json, fetch_weights
from features.backbones.timm_models import FRAMES_TOGETHER
from features.backbones.weights import read_weights
from features.errors import UserError
from features.recipe import Backbone, Preprocessing

# V-JEPA 2 takes any even number of frames, but its attention's time and memory grow with their square.
VJEPA_RUN = 16
INTERPOLATIONS = {Image.Resampling.BILINEAR: "bilinear", Image.Resampling.BICUBIC: "bicubic"}


def _pooled(model: Any, frames: Tensor) -> Tensor:
    is_resized = int(frames.shape[-1]) != model.config.vision_config.image_size
    return model.vision_model(frames.flatten(0, 1), interpolate_pos_encoding=is_resized).pooler_output


def _clip(model: Any, runs: Tensor) -> Tensor:
    return model.visual_projection(_pooled(model, runs))


def _xclip(model: Any, runs: Tensor) -> Tensor:
    frames = _clip(model, runs).view(-1, model.config.vision_config.num_frames, model.config.projection_dim)
    return model.mit(frames)[0].flatten(0, 1)


def _dinov2(model: Any, runs: Tensor) -> Tensor:
    return model(runs.flatten(0, 1)).pooler_output


def _by_tubelet(tokens: Tensor, runs: Tensor, config: Any) -> Tensor:
    patches = (int(runs.shape[-1]) // config.patch_size) ** 2
    means = tokens.reshape(-1, 1, patches, config.hidden_size).mean(2)
    return means.expand(-1, config.tubelet_size, -1).flatten(0, 1)


def _vjepa2(model: Any, runs: Tensor) -> Tensor:
    return _by_tubelet(model.encoder(runs).last_hidden_state, runs, model.config)


def _videomae(model: Any, runs: Tensor) -> Tensor:
    return _by_tubelet(model(runs).last_hidden_state, runs, model.config)


def _timesformer(model: Any, runs: Tensor) -> Tensor:
    """Its vector is the class token, so each frame's row is that, plus what sets the frame apart."""
    tokens, config = model(runs).last_hidden_state, model.config
    frames = tokens[:, 1:].reshape(len(runs), -1, config.num_frames, config.hidden_size).mean(1)
    return (tokens[:, :1] + frames - frames.mean(1, keepdim=True)).flatten(0, 1)


class Family(NamedTuple):
    model_class: str
    rows: Callable[[Any, Tensor], Tensor]
    unused: tuple[str, ...] = ()


FAMILIES = {
    "clip": Family("CLIPModel", _clip, ("text_model",)),
    "siglip": Family("SiglipModel", _pooled, ("text_model",)),
    "xclip": Family("XCLIPModel", _xclip, ("text_model", "prompts_generator")),
    "dinov2": Family("Dinov2Model", _dinov2),
    "vjepa2": Family("VJEPA2Model", _vjepa2, ("predictor",)),
    "videomae": Family("VideoMAEModel", _videomae),
    "timesformer": Family("TimesformerModel", _timesformer),
}


class Adapter(nn.Module):
    def __init__(self, model: nn.Module, family: Family) -> None:
        super().__init__()
        for name in family.unused:
            delattr(model, name)
        self.model, self._rows = model, family.rows

    def forward(self, runs: Tensor) -> Tensor:
        return self._rows(self.model, runs)


def load_transformers(backbone: Backbone, weights: Path | None) -> tuple[nn.Module, Preprocessing]:
    model = load_model(backbone, weights)
    config = getattr(model.config, "vision_config", model.config)
    kind = model.config.model_type
    if kind == "vjepa2":
        run, multiple = min(VJEPA_RUN, config.frames_per_clip), config.tubelet_size
    elif hasattr(config, "num_frames"):
        run = multiple = config.num_frames
    else:
        run, multiple = FRAMES_TOGETHER, 1
    if kind in ("clip", "xclip"):
        _skip_unread_tokens(model.vision_model.encoder.layers[-1])
    return Adapter(model, FAMILIES[kind]), _preprocessing(backbone, run, multiple)


def load_model(backbone: Backbone, weights: Path | None) -> Any:
    settings = fetch_json(backbone.name, "config.json")
    kind = settings.get("model_type")
    if kind not in FAMILIES or settings.get("attention_type") == "space_only":
        raise UserError(
            f"{backbone.name} is a model of type {kind}, which is not supported. "
            f"Use one of timm's, or one of these types: {', '.join(FAMILIES)}."
        )
    if backbone.image_size and kind in ("vjepa2", "videomae"):  # these compute their positions from it
        settings |= {"image_size": backbone.image_size, "crop_size": backbone.image_size}
    files = [weights] if weights else fetch_weights(backbone.name)
    state = {name: tensor for file in files for name, tensor in read_weights(file).items()}
    return build(FAMILIES[kind].model_class, settings, state, f"{files[0]} does not fit {backbone.name}")


def build(model_class: str, settings: dict[str, Any], state: dict[str, Tensor], misfit: str) -> Any:
    """One of Transformers' models, none of whose weights is left at its random start."""
    import transformers
    from transformers.utils import logging

    logging.set_verbosity_error()  # it reports each weight of a task head that we do not use
    logging.disable_progress_bar()
    architecture = getattr(transformers, model_class)
    try:
        model, report = architecture.from_pretrained(
            None,
            config=architecture.config_class.from_dict(settings),
            state_dict=state,
            dtype=torch.float32,
            attn_implementation="eager",
            output_loading_info=True,
        )
    except RuntimeError as error:
        raise UserError(f"{misfit}. Name the weights of that architecture.") from error
    if report["missing_keys"]:
        raise UserError(
            f"{misfit}: it lacks {min(report['missing_keys'])}. Name that architecture's weights."
        )
    return model.eval()


def _skip_unread_tokens(last_layer: Any) -> None:
    """Only the class token is read from the last layer, so most of that layer's work can be left out."""
    for module in (last_layer.self_attn.out_proj, last_layer.mlp):
        module.register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])


def _preprocessing(backbone: Backbone, run: int, multiple: int) -> Preprocessing:
    settings = fetch_json(backbone.name, "preprocessor_config.json", "video_preprocessor_config.json")
    resize = _side(settings["size"])
    crops = settings.get("do_center_crop", False)
    own = _side(settings.get("crop_size") or resize) if crops else resize
    crop = backbone.image_size or own
    return Preprocessing(
        resize=max(crop, round(resize * crop / own)),
        crop=crop,
        interpolation=INTERPOLATIONS.get(settings["resample"], "bicubic"),
        squash=not crops or (isinstance(settings["size"], dict) and "height" in settings["size"]),
        mean=tuple(settings["image_mean"]),
        std=tuple(settings["image_std"]),
        run=run,
        multiple=multiple,
    )


def _side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]

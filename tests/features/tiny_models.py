"""Transformers models with random weights, small enough to export in a moment, saved as folders."""

import json
import string

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

SIDE = 32
WIDTHS = {"hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = WIDTHS | {"image_size": SIDE, "patch_size": 8}
LETTERS = ["<pad>", "<unk>", *string.ascii_lowercase, " ", "<start>", "<end>"]
TEXT = WIDTHS | {"vocab_size": len(LETTERS), "max_position_embeddings": 40}
TEXT |= {"pad_token_id": 0, "bos_token_id": len(LETTERS) - 2, "eos_token_id": len(LETTERS) - 1}
MIT = {f"mit_{name}": value for name, value in WIDTHS.items()} | {"num_frames": 4}
TOWERS = {"text_config": TEXT, "vision_config": VISION, "projection_dim": 24}
SQUARE = {"height": SIDE, "width": SIDE}
CROPPED = {"size": {"shortest_edge": SIDE + 4}, "crop_size": SQUARE}
# The model's class, its configuration, and its processor with that one's settings.
KINDS = {
    "clip": ("CLIPModel", TOWERS, "CLIPImageProcessor", CROPPED),
    "siglip": ("SiglipModel", TOWERS, "SiglipImageProcessor", {"size": SQUARE}),
    "xclip": ("XCLIPModel", TOWERS | {"vision_config": VISION | MIT}, "VideoMAEImageProcessor", CROPPED),
    "dinov2": ("Dinov2Model", VISION, "BitImageProcessor", CROPPED),
    "vjepa2": (
        "VJEPA2Model",
        VISION
        | {"crop_size": SIDE, "frames_per_clip": 8, "pred_hidden_size": 24, "pred_num_hidden_layers": 1},
        "VJEPA2VideoProcessor",
        {"crop_size": SIDE},
    ),
    "videomae": (
        "VideoMAEForVideoClassification",
        VISION | {"num_frames": 4},
        "VideoMAEImageProcessor",
        CROPPED,
    ),
    "timesformer": ("TimesformerModel", VISION | {"num_frames": 4}, "VideoMAEImageProcessor", CROPPED),
}


def save_tiny(kind, folder):
    """Gives the model and its processor. The folder serves as a --backbone."""
    model_class, settings, processor_class, sizes = KINDS[kind]
    architecture = getattr(transformers, model_class)
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        model = architecture(architecture.config_class(**json.loads(json.dumps(settings)))).eval()
        for weight in model.parameters():
            if weight.ndim > 1:  # large enough for the picture to matter
                weight.normal_(0, weight[0].numel() ** -0.5)
    processor = getattr(transformers, processor_class)(**sizes)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    if "text_config" in settings:
        tokenizer().save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_text('{"pad_token": "<pad>"}')
    return model, processor


def tokenizer():
    letters = Tokenizer(models.WordLevel({letter: n for n, letter in enumerate(LETTERS)}, "<unk>"))
    letters.pre_tokenizer = pre_tokenizers.Split("", "isolated")
    marks = [(mark, LETTERS.index(mark)) for mark in ("<start>", "<end>")]
    letters.post_processor = processors.TemplateProcessing("<start> $A <end>", special_tokens=marks)
    return letters

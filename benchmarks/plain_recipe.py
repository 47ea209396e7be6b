"""The baseline for extraction: decord, torchvision's transforms and eager ResNet-50, a video at a time.

python -m benchmarks.plain_recipe VIDEOS OUT.h5
"""

import sys
from pathlib import Path

import h5py
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

FRAMES = 10
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def main(videos: Path, out: Path) -> None:
    import decord

    network = torchvision.models.resnet50()
    network.load_state_dict(load_file(hf_hub_download("timm/resnet50.tv_in1k", "model.safetensors")))
    network.fc = torch.nn.Identity()
    network.eval().to(DEVICE)
    transform = torchvision.models.ResNet50_Weights.IMAGENET1K_V1.transforms()
    with h5py.File(out, "w") as file, torch.inference_mode():
        for path in sorted(videos.glob("*/*.mp4")):
            reader = decord.VideoReader(str(path))
            frames = reader.get_batch(
                [int((n + 0.5) * len(reader) / FRAMES) for n in range(FRAMES)]
            ).asnumpy()
            del reader
            pixels = transform(torch.from_numpy(frames).to(DEVICE).permute(0, 3, 1, 2))
            file[f"{path.parent.name}/{path.stem}"] = network(pixels).cpu().numpy()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

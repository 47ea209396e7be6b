"""FineTune against what it cannot avoid: ResNet-50's passes over the same number of frames."""

from pathlib import Path

from benchmarks.measuring import seconds, show_speedup, task
from features import FeatureCache
from pipeline.experiments.finetuning import STREAMS

BATCH = 32


def finetuning(data: Path, scratch: Path) -> None:
    source = ("--videos", data / "actions", "--split", data / "splits/actions")
    for frames in (1, 4):
        work = scratch / str(frames)
        task("ExtractFeatures", work, *source, "--frames", frames)
        ours = task("FineTune", work, "--epochs", 1).seconds
        learning, embedding = _seconds_a_frame()
        entries = FeatureCache.open(work).manifest.entries
        bare = (
            frames * len(STREAMS) * sum(learning if entry.part == "train" else embedding for entry in entries)
        )
        name = f"`FineTune`, one epoch, {len(entries)} clips, `--frames {frames}`"
        show_speedup(name, ours, bare, "eager ResNet-50 alone")


def _seconds_a_frame() -> tuple[float, float]:
    """To learn from a frame, and to embed one."""
    import torch
    import torchvision

    network, pixels = torchvision.models.resnet50(), torch.rand(BATCH, 3, 224, 224)
    learning = seconds(lambda: network(pixels).sum().backward(), 3)
    network.eval()
    with torch.inference_mode():
        return learning / BATCH, seconds(lambda: network(pixels), 3) / BATCH

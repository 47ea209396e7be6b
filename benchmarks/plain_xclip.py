"""The peer for Classify: decord, Transformers' X-CLIP a video at a time, and logistic regression.

python -m benchmarks.plain_xclip EXAMPLES UNLABELLED
"""

import sys
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from transformers import AutoProcessor, XCLIPModel

MODEL, FRAMES = "microsoft/xclip-base-patch32", 8
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def main(examples: Path, unlabelled: Path) -> None:
    import decord

    model, processor = XCLIPModel.from_pretrained(MODEL).to(DEVICE), AutoProcessor.from_pretrained(MODEL)

    @torch.inference_mode()
    def embed(path: Path) -> np.ndarray:
        reader = decord.VideoReader(str(path))
        frames = reader.get_batch([int((n + 0.5) * len(reader) / FRAMES) for n in range(FRAMES)]).asnumpy()
        del reader
        pixels = processor.image_processor(list(frames), return_tensors="pt")["pixel_values"]
        vector = model.get_video_features(pixel_values=pixels.to(DEVICE)).pooler_output[0]
        return (vector / vector.norm()).cpu().numpy()

    known, new = sorted(examples.glob("*/*.mp4")), sorted(unlabelled.rglob("*.mp4"))
    head = LogisticRegression().fit([embed(path) for path in known], [path.parent.name for path in known])
    print(*zip(new, head.predict([embed(path) for path in new]), strict=True), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

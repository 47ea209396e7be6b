"""The Kinetics download, from a server on this machine: it times the unpacking, not a network."""

import shutil
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path

from benchmarks.measuring import run, show_speedup, task
from pipeline.data.cvdf import REPLACEMENTS

CLIPS_PER_ARCHIVE = 50
KEEP_EVERY = 25  # Kinetics-100 is about this share of Kinetics-400


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def download(data: Path, scratch: Path) -> None:
    site, lists = scratch / "site", scratch / "lists"
    for folder in (site / "train", site / "val", lists):
        folder.mkdir(parents=True)
    names = [f"{number:011d}_000000_000010.mp4" for number in range(CLIPS_PER_ARCHIVE)]
    with tarfile.open(site / "train/0.tar.gz", "w:gz", compresslevel=1) as archive:
        for name, clip in zip(names, cycle(sorted(data.glob("kinetics/*/*.mp4")))):
            archive.add(clip, name)
    tarfile.open(site / REPLACEMENTS, "w:gz").close()
    (site / "val/k400_val_path.txt").touch()
    # One listed clip is in no archive, so that every archive is read.
    for part, name in zip(
        ("train", "val", "test"), (*names[::KEEP_EVERY], "x" * 11 + names[0][11:]), strict=True
    ):
        (lists / f"{part}.list").write_text(f"{part}/{name}\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = f"http://127.0.0.1:{server.server_port}"
        for count in (2, 30):
            archives = [f"{count}-{number}.tar.gz" for number in range(count)]
            for name in archives:
                (site / "train" / name).hardlink_to(site / "train/0.tar.gz")
            (site / "train/k400_train_path.txt").write_text("\n".join(archives))
            ours = task("DownloadKinetics", scratch / f"work-{count}", "--split", lists, "--mirror", mirror)
            unpacking = sum(_unpack(site / "train" / name, scratch / "unpacked") for name in archives)
            gigabytes = count * (site / "train/0.tar.gz").stat().st_size / 1e9
            work = f"`DownloadKinetics`, {gigabytes:.1f} GB of archives"
            show_speedup(work, ours.seconds, unpacking, "`tar -x` alone")
        server.shutdown()


def _unpack(archive: Path, folder: Path) -> float:
    folder.mkdir()
    seconds = run("tar", "-xzf", archive, "-C", folder).seconds
    shutil.rmtree(folder)
    return seconds

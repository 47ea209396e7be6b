"""Stream CVDF's Kinetics-400 archives, and keep only the clips that a split lists."""

import gzip
import io
import posixpath
import shutil
import tarfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from features.errors import UserError
from features.storage import PARTIAL_SUFFIX, digest, flush, locked, read_record, write_record
from pipeline.data.matching import youtube_id
from pipeline.data.transfer import Download, TransferError, size_of
from pipeline.runtime.workspace import log, remove

CVDF = "https://s3.amazonaws.com/kinetics/400"
REPLACEMENTS = "replacement_for_corrupted_k400.tgz"
ARCHIVE_ATTEMPTS = 2
MAX_CLIP_BYTES = 1 << 30


def download_clips(wanted: set[str], folder: Path, mirror: str | None = None) -> None:
    """Fetch the clips with these YouTube ids. A finished archive is never fetched again."""
    base = (mirror or CVDF).rstrip("/")
    state = folder / ".download"
    with locked(state / "lock"):
        # Replacements come first, and the small validation part before the large training part.
        archives = {REPLACEMENTS: "replacement"} | {
            name: part for part in ("val", "train") for name in _archive_names(base, part)
        }
        receipts = {name: state / f"{digest(name, sorted(wanted))}.json" for name in archives}
        pending = [name for name in archives if not _is_kept(receipts[name], folder / archives[name])]
        missing = wanted - {youtube_id(path.stem) for path in folder.glob("*/*.mp4") if path.stat().st_size}
        if not missing:
            pending = [name for name in pending if name == REPLACEMENTS]
        with ThreadPoolExecutor(8) as threads:
            total = sum(threads.map(size_of, (f"{base}/{name}" for name in pending)))
        log.info(
            "This transfers up to %s in %d archives, and keeps only the %s listed clips, in %s.",
            *(tqdm.format_sizeof(total, "B"), len(pending), f"{len(wanted):,}", folder),
        )
        failures = []
        with tqdm(total=total, unit="B", unit_scale=True, desc="Downloading") as bar:
            for name in pending:
                try:
                    kept = _fetch(f"{base}/{name}", wanted, folder / archives[name], state, bar)
                    write_record(receipts[name], clips=kept)
                    missing -= {youtube_id(Path(clip).stem) for clip in kept}
                except TransferError as error:
                    failures.append(str(error))
                if not missing:
                    break
    log.info("%s of the %s listed clips are in %s.", len(wanted - missing), len(wanted), folder)
    if failures:
        raise UserError(" ".join(failures) + " The rest is kept; run the same command to try these again.")


def _archive_names(base: str, part: str) -> list[str]:
    with Download(f"{base}/{part}/k400_{part}_path.txt") as index:
        addresses = index.readall().decode(errors="replace").split()
    # Only the file names are taken, so that an index cannot send us to another host.
    return [f"{part}/{posixpath.basename(address)}" for address in addresses]


def _is_kept(receipt: Path, folder: Path) -> bool:
    return receipt.exists() and all((folder / name).exists() for name in read_record(receipt)["clips"])


def _fetch(url: str, wanted: set[str], folder: Path, state: Path, bar: tqdm) -> list[str]:
    """Clips move into place only after the archive's checksum, which is at its very end, has passed."""
    staging = state / f"clips{PARTIAL_SUFFIX}"
    start = bar.n
    try:
        for _ in range(ARCHIVE_ATTEMPTS):
            remove(staging)
            staging.mkdir()
            try:
                _unpack(url, wanted, staging, bar)
            except tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError:
                bar.n = start
                continue
            folder.mkdir(exist_ok=True)
            return [clip.replace(folder / clip.name).name for clip in sorted(staging.iterdir())]
        raise TransferError(f"{url} is damaged.")
    finally:
        remove(staging)


def _unpack(url: str, wanted: set[str], staging: Path, bar: tqdm) -> None:
    start = bar.n
    with Download(url) as download, gzip.open(io.BufferedReader(download, 1 << 16)) as stream:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                stem, extension = posixpath.splitext(posixpath.basename(member.name))
                is_clip = member.isfile() and extension == ".mp4" and 0 < member.size <= MAX_CLIP_BYTES
                if is_clip and youtube_id(stem) in wanted and (content := archive.extractfile(member)):
                    with (staging / f"{stem}.mp4").open("wb") as file:
                        shutil.copyfileobj(content, file)
                    flush(staging / f"{stem}.mp4")
                bar.update(start + download.position - bar.n)
        while stream.read(1 << 20):
            pass

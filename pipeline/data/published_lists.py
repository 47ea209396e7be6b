"""The published few-shot splits. Their lists carry no licence, so they are downloaded, not shipped."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from features.errors import UserError
from features.manifest import PARTS
from features.storage import write_file
from pipeline.runtime.settings import Machine

GITHUB = "https://raw.githubusercontent.com"
CMN = "ffmpbgrnn/CMN/23b5ef3e6defd4ee93e97131eb3c0b7926481f56"
TRX = "tobyperrett/trx/390c20aa8ed7e309ae4949464fdcf015c4009329"


class Published(NamedTuple):
    folder: str
    file_name: str
    sha256: tuple[str, ...]  # in the order of PARTS


SPLITS = {
    "kinetics100": Published(
        f"{CMN}/kinetics-100",
        "{}.list",
        (
            "d0cbdcaa6fd4a28c8a514e85dd47407a4124ba3d8187aadd0a41c47636d592ae",
            "e3144200327ce31bc5be0e1efb1107c6c7f2912c95eb2457095374b2c22bf74a",
            "9c2351cf070ad7d052f1fb2885e5e4b246da7a38d06cb730bf7473eeb7173d09",
        ),
    ),
    "ssv2-small": Published(
        f"{CMN}/smsm-100",
        "{}.list",
        (
            "fd15c2eff0065ef3e70a3b4f364b9d7e1c1d2581ce73d22b83d0e4c91e799fb1",
            "aa280e1ece78dc248ae3bda9668bbc549d4837a8dc1e1699f13525d32c1ece43",
            "4e8b9ae7446331c47ece4c342cfe4f67896b717f4dea92ffd7659e72baeeddd6",
        ),
    ),
    "ucf101": Published(
        f"{TRX}/splits/ucf_ARN",
        "{}list03.txt",
        (
            "5513fc00bdba74ae84ee721fc1cc2bae0aa2d4fb7883b9b6f90387ca1a54ddb8",
            "5482ce6d2f2db2568a8cd41158ab5a406fad36fcc9940c1811573937ad6bfc4f",
            "0887937010eee99ae3baf3178227ac35daebf6a35431b2df051fcf682b48bc31",
        ),
    ),
    "hmdb51": Published(
        f"{TRX}/splits/hmdb_ARN",
        "{}list03.txt",
        (
            "2524450b6d7b18775411361fbc366c30345d83516a2d6eec12b6af04c884ec88",
            "85458cf86f85354b411080f6aea3157c5831b1a3bf40fed24e4a2c7a17f8027c",
            "e2ce039f857287cb943a00d27ac6d2559a434e7bde5722d350c269253160d388",
        ),
    ),
}


def fetch(name: str, machine: Machine) -> dict[str, Path]:
    """The verified lists of a split, downloaded if the work folder lacks them."""
    split = SPLITS[name]
    lists = {part: machine.workdir / "splits" / name / split.file_name.format(part) for part in PARTS}
    base = f"{(machine.mirror or GITHUB).rstrip('/')}/{split.folder}"
    for path, expected in zip(lists.values(), split.sha256, strict=True):
        if path.exists():
            if _sha256(path.read_bytes()) != expected:
                raise UserError(
                    f"{path} is not the published list. Delete it to download it again, "
                    f"or pass --split {path.parent} to use it as it is."
                )
            continue
        from pipeline.data.transfer import Download, TransferError

        try:
            with Download(f"{base}/{path.name}", attempts=4) as download:
                content = download.readall()
            if _sha256(content) != expected:
                raise TransferError(f"What {base}/{path.name} sent is not the published list.")
        except TransferError as error:
            files = ", ".join(path.name for path in lists.values())
            raise UserError(f"{error} Fetch {files} from {base}/ and put them in {path.parent}.") from error
        write_file(path, content)
    return lists


def recognise(lists: dict[str, Path]) -> str | None:
    """The name of the published split that these lists are, if any."""
    found = {(part, _sha256(path.read_bytes())) for part, path in lists.items()}
    return next(
        (name for name, split in SPLITS.items() if found <= {*zip(PARTS, split.sha256, strict=True)}), None
    )


def _sha256(content: bytes) -> str:
    # Git on Windows rewrites line ends, which changes no name.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()

"""The job behind `make kinetics100`."""

from pathlib import Path

from features.errors import UserError
from pipeline.data import published_lists
from pipeline.data.cvdf import download_clips
from pipeline.data.lists import read_lists
from pipeline.data.matching import youtube_id
from pipeline.data.splits import folder_lists, is_folder_split
from pipeline.runtime.jobs import OneOff
from pipeline.runtime.workspace import Workspace, log


class FetchClips(OneOff):
    def __init__(self, space: Workspace, folder: Path | None, split: str) -> None:
        super().__init__(space)
        self._folder, self._split = folder or space.root / "kinetics100", split

    def work(self) -> None:
        if is_folder_split(self._split):
            lists = folder_lists(self._split)
        elif self._split == "kinetics100":
            lists = published_lists.fetch(self._split, self.space.machine)
        else:
            raise UserError(
                f"--split {self._split} lists no Kinetics clips. Use kinetics100, or a folder of lists."
            )
        wanted = {video for row in read_lists(lists) if (video := youtube_id(row.stem))}
        if not wanted:
            raise UserError(f"The lists in {self._split} name no Kinetics clip, such as ID_000012_000022.")
        download_clips(wanted, self._folder, self.space.machine.mirror)
        log.info("Next: make features VIDEOS=%s SPLIT=%s", self._folder, self._split)

from pipeline.caching.dataset import Stage1
from pipeline.caching.selection import select_videos
from pipeline.scheduling import Command, flags, start
from pipeline.settings import Extraction, Source
start()
class ExtractFeatures(Command, flags(Source, Extraction)):
    def plan(self):
        return Stage1(self.space, [select_videos(self.space, self.given)])

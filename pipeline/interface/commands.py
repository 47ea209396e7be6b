"""Every command."""

from pipeline.caching.settings import Extraction, Importing
from pipeline.data.settings import Images, Source
from pipeline.experiments.settings import Evaluation, Schedule
from pipeline.labelling.settings import Labelling
from pipeline.runtime.settings import Consent, Machine, Overrides

GROUPS = (Machine, Source, Extraction, Images, Evaluation, Overrides, Schedule, Labelling, Importing, Consent)

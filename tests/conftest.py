import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Real videos, images and lists; docs/development.md describes the folder."""
    if not os.environ.get("FEWSHOT_TEST_DATA"):
        pytest.skip("FEWSHOT_TEST_DATA is not set")
    return Path(os.environ["FEWSHOT_TEST_DATA"]).resolve()

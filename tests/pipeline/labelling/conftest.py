import pytest

from tests.pipeline.labelling.footage import CHEAP, make_footage
from tests.running import linked_copy, run


@pytest.fixture(scope="session")
def classified(tmp_path_factory):
    root = tmp_path_factory.mktemp("classified")
    make_footage(root)
    run(
        "Classify",
        root / "work",
        examples=root / "examples",
        unlabelled=root / "new",
        csv=root / "labels.csv",
        **CHEAP,
    )
    return root


@pytest.fixture
def root(classified, tmp_path):
    """examples/, new/, labels.csv and a work folder that has cached them, of one's own."""
    root = linked_copy(classified, tmp_path / "root")
    (root / "labels.csv").unlink()  # tests edit it in place
    (root / "labels.csv").write_bytes((classified / "labels.csv").read_bytes())
    return root

"""Novel images, and the labels of an external memory."""

import pytest

from features.errors import UserError
from pipeline.data.external import read_external, read_images
from tests.pipeline.data.layouts import pictures, touch

HEADER = "ImageID,Source,LabelName,Confidence\n"


@pytest.mark.parametrize("above", ["", "train/", "ILSVRC/Data/CLS-LOC/train/"])
def test_an_imagenet_tree(tmp_path, above):
    touch(
        tmp_path,
        f"{above}n01440764/a.JPEG",
        f"{above}n09999999/b.jpg",
        f"{above[:-6]}val/c.jpg" if above else "c.jpg",
    )
    touch(tmp_path, "LOC_synset_mapping.txt", content="n09999999 newcomer, novice\nn01440764 tench\n")
    assert sorted(read_external(tmp_path, tmp_path / "work").given.values()) == [
        ["newcomer, novice"],
        ["tench"],
    ]


def test_timm_names_the_usual_classes(tmp_path):
    touch(tmp_path, "n01440764/a.JPEG")
    assert [item.label for item in read_images(tmp_path, tmp_path / "work").items] == ["tench, Tinca tinca"]


def test_class_folders_inside_a_wrapper(tmp_path):
    touch(tmp_path, "download/objects/cat/a.jpg", "download/objects/dog/b.jpg")
    assert sorted(read_external(tmp_path, tmp_path / "work").given.values()) == [["cat"], ["dog"]]


def test_numbered_images_stay_images(tmp_path):
    pictures(tmp_path / "cat", "1.jpg", "2.jpg", "3.jpg")
    assert [item.id for item in read_images(tmp_path, tmp_path / "work").items] == ["cat/1", "cat/2", "cat/3"]


def test_an_openimages_download(tmp_path):
    touch(tmp_path, "images/aa.jpg", "images/bb.jpg")
    assert not read_external(tmp_path, tmp_path / "work").given
    touch(tmp_path, "class-descriptions.csv", content='/m/1,Cat\n/m/2,"Dog, small"\n')
    touch(
        tmp_path, "masks.csv", content="MaskPath,ImageID,LabelName,BoxID,PredictedIoU\nx.png,bb,/m/1,1,0.8\n"
    )
    touch(tmp_path, "vrd.csv", content="ImageID,LabelName1,LabelName2,RelationshipLabel\nbb,/m/1,/m/2,on\n")
    with pytest.raises(UserError, match="not a file of image labels"):
        read_external(tmp_path, tmp_path / "work")
    rows = "aa,human,/m/1,1\naa,verification,/m/2,1\nbb,human,/m/1,0\nbb,machine,/m/2,0.7\nzz,human,/m/1,1\n"
    external = read_external(touch(tmp_path, "labels.csv", content=HEADER + rows), tmp_path / "work")
    assert external.given == {"images/aa.jpg": ["Cat", "Dog, small"]}
    assert external.machine == {"images/bb.jpg": ["Dog, small"]}
    touch(tmp_path, "labels.csv", content="ImageID,LabelName,Confidence\nbb,/m/1,1\n")
    assert read_external(tmp_path, tmp_path / "work").given == {"images/bb.jpg": ["Cat"]}


@pytest.mark.parametrize(
    "names", ["oidv7-class-descriptions.csv", "v1_dict.csv", "v6_class-descriptions_noheader.csv"]
)
def test_real_openimages_files(data, tmp_path, names):
    touch(tmp_path, "000026e7ee790996.jpg")
    (tmp_path / names).symlink_to(data / "openimages" / names)
    (tmp_path / "labels.csv").symlink_to(data / "openimages/v3_human_labels_excerpt.csv")
    labels = [
        name.lower() for name in read_external(tmp_path, tmp_path / "work").given["000026e7ee790996.jpg"]
    ]
    assert "tree" in labels and "head" not in labels


def test_kaggles_imagenet(data, tmp_path):
    given = read_external(data / "reported/folders/kaggle", tmp_path).given
    assert {name for [name] in given.values()} == {"dowitcher", "hartebeest", "Model T", "agaric"}

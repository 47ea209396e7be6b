"""Which clips share a source."""

import pytest

from features.errors import UserError
from pipeline.data.groups import groups_of, source_in_name
from pipeline.data.lists import find_lists, read_lists


def test_published_names_give_their_source():
    sources = {
        "Punch/v_Punch_g01_c01": "v_Punch_g01",
        "Punch/v_Punch_g01_c02.avi": "v_Punch_g01",
        "YoYo/v_YoYo_g01_c01": "",
        "shoot_bow/A_Film_7_shoot_bow_u_nm_np10_ba_med_2": "A_Film_7",
        "renamed/A_Film_7_run_f_cm_np1_le_goo_0": "A_Film_7",
        "a/-kYzxMKp514_000086_000096": "-kYzxMKp514",
        "b/-kYzxMKp514_000100_000110@2-3.5": "-kYzxMKp514",
    }
    assert groups_of(sources, None, None) == list(sources.values())
    assert not any(groups_of(sources, dict.fromkeys(sources, "g"), "none"))


@pytest.mark.parametrize(
    "name",
    ["{}", "clip_{}", "trailcamera_240101_12000{}", "VID_20240101_00000{}", "s1_g01_c0{}", "GX01000{}"],
)
def test_ordinary_names_give_no_group(name):
    assert groups_of([f"{label}/{name.format(n)}" for label in "ab" for n in (1, 2)], None, None) == [""] * 4


def test_a_regex_overrides_the_sheet_where_it_matches():
    ids = ["bend/ira_bend", "jump/ira_jump@0-1", "jump/x@0-1", "jump/y"]
    named = {"bend/ira_bend": "sheet", "jump/x@0-1": "x.mp4"}
    assert groups_of(ids, named, None) == ["sheet", "", "x.mp4", ""]
    assert groups_of(ids, named, "^([a-z]+)_") == ["ira", "ira", "x.mp4", ""]
    assert groups_of(ids, None, "^jump/[xy]$") == ["", "", "jump/x", "jump/y"]
    for rule, cause in {"(": "not a regular expression", "^z": "matches no clip"}.items():
        with pytest.raises(UserError, match=cause):
            groups_of(ids, named, rule)


@pytest.mark.parametrize(
    ("name", "count"), [("ucf101", 101 * 25), ("hmdb51", 1047), ("kinetics100", 0), ("ssv2-small", 0)]
)
def test_the_published_lists(data, name, count):
    ids = [f"{row.label}/{row.stem}" for row in read_lists(find_lists(data / "splits" / name))]
    assert len(set(groups_of(ids, None, None)) - {""}) == count


def test_an_hmdb51_source_is_the_name_before_its_class(data):
    for row in read_lists(find_lists(data / "splits/hmdb51")):
        assert source_in_name(row.stem) == row.stem.rpartition(f"_{row.label}_")[0]

"""Which clips share a source: one recording, person or animal."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from features.errors import UserError

UCF101 = re.compile(r"(v_[A-Za-z]+_g\d\d)_c\d\d")  # each class numbers its own sources
HMDB51 = re.compile(  # the source's title, the class, then five tags and a number
    r"(.+?)_(?:brush_hair|climb_stairs|draw_sword|fall_floor|flic_flac|kick_ball|ride_bike|ride_horse"
    r"|shake_hands|shoot_ball|shoot_bow|shoot_gun|swing_baseball|sword_exercise|[a-z]+)"
    r"_[fhlu]_[cn]m_np\d+_(?:ba|fr|le|ri)_(?:bad|goo|med)_\d+"
)
KINETICS = re.compile(r"([\w-]{11})_(\d{6})_(\d{6})", re.ASCII)
KINETICS_SECONDS = 10
# What an id may have after its file's name: a span, or a number that tells it from a namesake.
ID_TAIL = re.compile(r"(@[\d.]+-[\d.]+)?( \(\d+\))?$")


def groups_of(ids: Iterable[str], named: Mapping[str, str] | None, rule: str | None) -> list[str]:
    """Each clip's group, or "" for none. A group may span classes, as a person or a film does.

    `named` holds the groups that sheets and shared files give. `rule` is "none", or a regex that overrides
    them where it matches; without one, the names of UCF101, HMDB51 and Kinetics fill in the rest.
    """
    ids, named = list(ids), named or {}
    if rule and rule.lower() == "none":
        return [""] * len(ids)
    paths = [ID_TAIL.sub("", clip, count=1) for clip in ids]
    if rule:
        return [group or named.get(clip, "") for clip, group in zip(ids, _matched(paths, rule), strict=True)]
    sources = [source_in_name(path.rpartition("/")[2]) for path in paths]
    groups = [named.get(clip) or source for clip, source in zip(ids, sources, strict=True)]
    sizes = Counter(groups)
    # A source with a single clip constrains nothing, so Kinetics-100 stays a data set without groups.
    return [
        group if named.get(clip) or sizes[group] > 1 else "" for clip, group in zip(ids, groups, strict=True)
    ]


def source_in_name(name: str) -> str:
    """The source video that a clip of UCF101, HMDB51 or Kinetics is named after; "" for any other name."""
    for stem in (name, name.rpartition(".")[0]):
        if match := UCF101.fullmatch(stem) or HMDB51.fullmatch(stem):
            return match[1]
        # A camera's NAME_DATE_TIME can have this shape too, but not a clip's length.
        if (match := KINETICS.fullmatch(stem)) and 0 < int(match[3]) - int(match[2]) <= KINETICS_SECONDS:
            return match[1]
    return ""


def _matched(paths: list[str], rule: str) -> list[str]:
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise UserError(f"--groups {rule} is not a regular expression ({error}). Try '^([^_]+)_'.") from None

    def group(path: str) -> str:
        match = pattern.search(path.rpartition("/")[2]) or pattern.search(path)
        return "/".join(filter(None, match.groups() or [match[0]])) if match else ""

    groups = [group(path) for path in paths]
    if paths and not any(groups):
        raise UserError(
            f"--groups {rule} matches no clip, such as {paths[0]}. Give a regular expression for the part "
            "of the name that clips of one source share, or none."
        )
    return groups

"""Reviewing Locate's events, in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

from pipeline.data.demo import write_clip
from pipeline.labelling.answers import Answers
from tests.running import read_csv, run, wait_for

expect.set_options(timeout=30_000)
RATE, SECONDS = 8, 40
EVENTS = [(4, 8, "sliding"), (14, 18, "bouncing"), (26, 30, "sliding")]


def frames(seconds, events):
    ground = np.random.default_rng(0).integers(60, 120, (12, 16, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
    for time in np.arange(0, seconds, 1 / RATE):
        action = next((label for start, end, label in events if start <= time < end), "")
        swing = round(14 * np.sin(3 * time))
        x, y = 24 + swing * (action == "sliding"), 16 + swing * (action == "bouncing")
        picture = ground.copy()
        picture[y : y + 16, x : x + 16] = 255 - ground[:16, :16]
        yield picture


@pytest.fixture
def csv(tmp_path):
    for label in ("sliding", "bouncing"):
        (tmp_path / "examples" / label).mkdir(parents=True)
        for seconds in (3, 4):
            write_clip(tmp_path / f"examples/{label}/{seconds}.mp4", frames(seconds, [(0, 9, label)]), RATE)
    write_clip(tmp_path / "day.mp4", frames(SECONDS, EVENTS), RATE)
    flags = {"examples": tmp_path / "examples", "unlabelled": tmp_path / "day.mp4", "backbone": "motion"}
    return run("Locate", tmp_path / "work", csv=tmp_path / "events.csv", **flags).csv


def said(csv):
    return [
        (answer.label, *np.round(answer.span)) for answer in Answers(csv).current.values() if answer.label
    ]


def test_seek_add_move_remove_undo_and_restart(csv, serve, page):
    server, address = serve(csv)
    page.goto(address)
    expect(page.locator(".lane")).to_have_count(2)
    page.keyboard.press(" ")

    def point(seconds, lane=0):
        box = page.locator("#detail").bounding_box()
        return box["x"] + box["width"] * seconds / SECONDS, box["y"] + 33 + 26 * lane

    def drag(start, end):
        page.mouse.move(*point(start))
        page.mouse.down()
        page.mouse.move(*point(end), steps=3)
        page.mouse.up()

    def saved(words):
        expect(page.locator("#status")).to_contain_text(words)

    page.mouse.click(*point(21.5, lane=-0.9))
    expect(page.locator("#player .controls span")).to_contain_text("0:21.")
    shown = page.locator("#player video:not([hidden])")
    wait_for(
        lambda: shown.evaluate("v => v.currentSrc.includes('/2.') && Math.abs(v.currentTime - 5.5) < 0.2")
    )

    drag(33, 36)
    saved("is bouncing")
    assert said(csv) == [("bouncing", 33, 36)]
    drag(34.5, 36.5)
    expect(page.locator("#name")).to_contain_text("0:35.0–0:38.0")
    drag(37.95, 39)
    expect(page.locator("#name")).to_contain_text("0:35.0–0:39.0")
    assert said(csv) == [("bouncing", 35, 39)]
    page.keyboard.press("Delete")
    saved("no event")
    assert not said(csv)
    page.keyboard.press("u")
    saved("Undone")

    page.keyboard.press("a")
    page.locator("#typed").fill("resting")
    page.keyboard.press("Enter")
    expect(page.locator(".lane")).to_have_count(3)
    page.keyboard.press("u")
    expect(page.locator(".lane")).to_have_count(2)

    page.mouse.click(*point(6, lane=1))
    expect(page.locator("#label")).to_have_text("sliding")
    page.keyboard.press("n")
    saved("no event")
    server.kill()
    server, address = serve(csv)
    page.goto(address)
    expect(page.locator(".row.answered")).to_have_count(1)
    server.terminate()
    assert server.wait() == 0
    rows = [(float(row["start"]), float(row["end"]), row["label_source"]) for row in read_csv(csv)]
    assert not any(start < 6 < end for start, end, _ in rows)
    assert [(round(start), round(end)) for start, end, source in rows if source == "answer"] == [(35, 39)]

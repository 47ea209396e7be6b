"""The real command and Chromium."""

import signal
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.pipeline.labelling.footage import labels_in
from tests.running import read_csv

PLAYING = "() => [...document.querySelectorAll('video:not([hidden])')].every(video => video.currentTime > 0)"
HOSTILE = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


def choose(page, video):
    page.locator(".row", has_text=video).click()
    expect(page.locator("#name")).to_contain_text(video)


def listed(page):
    rows = page.locator(".row.answered")
    return dict(
        zip(rows.locator("small").all_inner_texts(), rows.locator("b").all_inner_texts(), strict=True)
    )


def test_label_undo_reload_and_restart(root, serve, page):
    server, address = serve(root / "labels.csv")
    page.goto(address)
    page.wait_for_function(PLAYING)
    steps = {
        "52.mp4": ["Enter"],
        "50.mp4": ["1"],
        "61.mp4": ["n"],
        "60.mp4": ["c", HOSTILE, "Enter"],
        "51.mp4": ["3"],
    }
    for count, (video, keys) in enumerate(steps.items(), 1):
        choose(page, video)
        for key in keys:
            page.locator("#typed").fill(key) if key == HOSTILE else page.keyboard.press(key)
        expect(page.locator("#progress")).to_have_text(f"{count} of 6 videos answered")
    page.keyboard.press("u")
    expect(page.locator("#name")).to_have_text("51.mp4")
    expected = {"52.mp4": "plain", "50.mp4": "<b>", "61.mp4": "None of these classes", "60.mp4": HOSTILE}
    assert listed(page) == expected

    page.reload()
    expect(page.locator(".row.answered")).to_have_count(4)
    server.kill()
    expect(page.locator("#problem")).to_contain_text("not running")
    server, _ = serve(root / "labels.csv", urlsplit(address).port)
    expect(page.locator("#problem")).to_be_hidden()
    page.reload()
    expect(page.locator(".row.answered")).to_have_count(4)
    assert listed(page) == expected and page.locator("img[src=x]").count() == 0

    page.set_viewport_size({"width": 768, "height": 1024})
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#progress")).to_contain_text("3 of 6")
    page.locator("#filter").select_option("=plain")
    expect(page.locator(".row b")).to_have_text(["plain"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 768
    server.send_signal(signal.SIGTERM)
    assert server.wait() == 0
    answered = [row["video"] for row in read_csv(root / "labels.csv") if row["label_source"] == "answer"]
    assert {video: labels_in(root / "labels.csv")[video] for video in answered} == {
        "50.mp4": "<b>",
        "52.mp4": "plain",
        "61.mp4": "",
    }


def test_ten_thousand_rows_keep_a_screenful_on_the_page(root, serve, page):
    _, address = serve(root / "labels.csv")
    state = page.request.get(f"{address}api/state").json()
    state["rows"] = [
        state["rows"][0] | {"key": str(n), "video": f"clip {n}", "rank": n} for n in range(10_000)
    ]
    page.route("**/api/state", lambda route: route.fulfill(json=state))
    page.goto(address)
    expect(page.locator("#progress")).to_contain_text("10,000 videos")
    page.locator("#list").evaluate("list => list.scrollTo(0, list.scrollHeight)")
    choose(page, "clip 9999")
    assert page.locator(".row").count() < 30

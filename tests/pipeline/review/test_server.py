"""Review's server: what it serves, to whom, and what it keeps."""

import io
import json
import threading

import av
import numpy as np
import pytest

from features.errors import UserError
from pipeline.data.collection import Item
from pipeline.data.demo import write_clip
from pipeline.labelling.answers import Answers
from pipeline.labelling.pile import Pile
from pipeline.review.app import create_app
from pipeline.review.job import ServeReview
from pipeline.review.media import Media
from pipeline.runtime.settings import Machine, resolve
from pipeline.runtime.workspace import Workspace
from tests.pipeline.labelling.footage import CHEAP, labels_in, type_into
from tests.running import run, wait_for


def open_session(csv, **given):
    space = Workspace(resolve(Machine, {"workdir": csv.parent / "unused"}), read_only=True)
    job = ServeReview(space, {"csv": csv, **given}, {})
    for need in job.needs():
        need.run_with_needs()
    return job.open_session()


def rows_of(response):
    return {row["video"]: row for row in response.json["rows"]}


def frames_of(content):
    with av.open(io.BytesIO(content)) as container:
        return [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]


def test_an_answer_is_on_disk_and_relabels_the_rest_at_once(root, monkeypatch):
    monkeypatch.setattr("pipeline.review.clips.PATIENCE_SECONDS", None)
    moved = root.rename(root.with_name("moved"))
    client = create_app(open_session(moved / "labels.csv")).test_client()
    before = rows_of(client.get("/api/state"))
    after = rows_of(client.post("/api/answer", json={"key": before["60.mp4"]["key"], "label": "wave"}))
    assert [answer.label for answer in Answers(moved / "labels.csv").current.values()] == ["wave"]
    assert (before["61.mp4"]["label"], after["61.mp4"]["label"], after["61.mp4"]["example"]) == (
        "",
        "wave",
        "60.mp4",
    )
    assert rows_of(client.post("/api/undo", json={})) == before
    for wrong in (
        {"key": "k", "label": "x"},
        {"key": before["60.mp4"]["key"], "label": "a\nb"},
        {"label": 1},
        [],
    ):
        assert client.post("/api/answer", json=wrong).status_code in (400, 422)


def test_a_slow_ranking_does_not_hold_up_the_next_answer(root, monkeypatch):
    client = create_app(open_session(root / "labels.csv")).test_client()
    key, label, go_on = rows_of(client.get("/api/state"))["60.mp4"]["key"], Pile.label, threading.Event()
    monkeypatch.setattr("pipeline.review.clips.PATIENCE_SECONDS", 0)
    monkeypatch.setattr(Pile, "label", lambda pile: go_on.wait(60) and label(pile))
    rows = rows_of(client.post("/api/answer", json={"key": key, "label": "wave"}))
    go_on.set()
    assert rows["60.mp4"]["label"] == "wave" != rows["61.mp4"]["label"]
    wait_for(lambda: rows_of(client.get("/api/state"))["61.mp4"]["label"] == "wave")


def test_the_file_and_the_page_stay_in_step(root):
    session = open_session(csv := root / "labels.csv")
    client = create_app(session).test_client()
    type_into(csv, "60.mp4", label="typed")
    session.start()
    key = wait_for(
        lambda: (rows := rows_of(client.get("/api/state")))["60.mp4"]["answered"] and rows["50.mp4"]["key"]
    )
    client.post("/api/answer", json={"key": key, "label": "PLAIN"})
    wait_for(lambda: labels_in(csv)["50.mp4"] == "plain")
    session.close()
    assert labels_in(csv)["60.mp4"] == "typed" and "your 2 answers" in (root / "labels.html").read_text()


def test_it_does_not_write_over_a_later_run(root):
    session = open_session(csv := root / "labels.csv")
    run(
        "Classify",
        root / "work",
        examples=root / "examples",
        unlabelled=root / "new/50.mp4",
        csv=csv,
        **CHEAP,
    )
    session.start()
    with pytest.raises(UserError, match="Start Review again"):
        session.close()
    assert list(labels_in(csv)) == ["50.mp4"]


def test_it_serves_only_its_own_page_and_its_own_videos(root):
    client = create_app(open_session(root / "labels.csv")).test_client()
    row = rows_of(client.get("/api/state"))["50.mp4"]
    piece, answer = f"/media/{row['media']}/0.mp4", {"key": row["key"], "label": "x"}
    assert client.get(piece, headers={"Range": "bytes=0-9"}).status_code == 206
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]
    for foreign in (
        {"Host": "example.test"},
        {"Host": "127.0.0.1.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert {client.get(path, headers=foreign).status_code for path in ("/", "/api/state", piece)} == {403}
        assert client.post("/api/answer", json=answer, headers=foreign).status_code == 403
    assert client.post("/api/answer", data=json.dumps(answer), content_type="text/plain").status_code == 415
    for path in ("/media/50.mp4", "/media/../labels.csv", "/static/../app.py", piece.replace("/0.", "/1.")):
        assert client.get(path).status_code == 404
    assert not Answers(root / "labels.csv").current


def test_a_run_record_never_decides_what_code_runs(root):
    record = json.loads((root / "labels.run.json").read_text())
    record["given"]["model"] = str(root / "theirs.py")
    (root / "labels.run.json").unlink()
    with pytest.raises(UserError, match="Run Classify or Locate again"):
        open_session(root / "labels.csv")
    (root / "labels.run.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match="--method-file"):
        open_session(root / "labels.csv")


@pytest.mark.parametrize("extension", ["mp4", "webm"])
def test_pieces_show_each_moment_of_a_span_at_its_time(tmp_path, extension):
    levels = np.arange(250, dtype=np.uint8)
    write_clip(path := tmp_path / "ramp.mp4", np.tile(levels[:, None, None, None], (1, 32, 48, 3)))
    media = Media()
    rate = 250 / media.duration(media.add(Item("ramp", "", str(path)), "all"))
    token, shown = media.add(Item("ramp", "", str(path), span=(2, 19)), "part"), []
    for number in range(media.n_pieces(token)):
        shown += [
            (2 + 8 * number + time, pixels.mean())
            for time, pixels in frames_of(media.piece(token, number, extension))
        ]
    assert media.n_pieces(token) == 2 and shown[-1][0] == pytest.approx(19, abs=0.2)
    assert all(abs(level - time * rate) < 3 for time, level in shown)


def test_it_plays_what_browsers_cannot(data):
    files = ["numbered/hevc.mp4", "reported/decode/power_cut.avi", "reported/decode/turned.webm"]
    folder = next(path.parent for path in sorted((data / "reported/frames").rglob("*.jpg")))
    media = Media()
    for path in [*(data / name for name in files), folder]:
        token = media.add(Item("", "", str(path)), str(path))
        frames = frames_of(media.piece(token, 0, "mp4"))
        assert frames[-1][0] == pytest.approx(media.duration(token), abs=0.1) and frames[-1][1].std() > 0

"""Downloads against a local server that drops connections and serves damaged archives."""

import hashlib
import io
import random
import tarfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from features.errors import UserError
from pipeline.data import published_lists, transfer
from pipeline.data.cvdf import download_clips
from pipeline.runtime.settings import Machine
from tests.running import luigi


class Handler(BaseHTTPRequestHandler):
    def do_GET(self, has_body=True):
        server, name = self.server, self.path.lstrip("/")
        server.gets[name] += has_body
        if name not in server.files or (has_body and server.is_flaky and server.gets[name] == 2):
            return self.send_error(503 if name in server.files else 404)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * server.has_ranges
        body = server.files[name][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        is_dropped = server.is_flaky and server.gets[name] in (1, 3)
        self.wfile.write(body[: len(body) // 2 if is_dropped else None] * has_body)

    def do_HEAD(self):
        self.do_GET(has_body=False)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(transfer, "FIRST_WAIT", 0.001)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.gets, server.is_flaky, server.has_ranges = {}, Counter(), True, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def clip(letter):
    return f"{letter * 11}_000001_000011.mp4"


def content(name):
    return random.Random(name).randbytes(150_000)


def archive(*names, link=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(content(name))
            tar.addfile(member, io.BytesIO(content(name)))
        if link:
            member = tarfile.TarInfo(link)
            member.type, member.linkname = tarfile.SYMTYPE, "../../outside"
            tar.addfile(member)
    return buffer.getvalue()


def serve_kinetics(server):
    server.files = {
        "replacement_for_corrupted_k400.tgz": archive(f"replacement_for_corrupted_k400/{clip('a')}"),
        "val/part_0.tar.gz": archive(clip("b"), clip("x"), link=clip("c")),
        "train/part_0.tar.gz": archive(f"../../{clip('c')}", clip("a"), "../../escaped.txt"),
    } | {
        f"{part}/k400_{part}_path.txt": f"{server.url}/{part}/part_0.tar.gz\n".encode()
        for part in ("val", "train")
    }


def kept(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("[!.]*/*")}


EXPECTED = {
    f"replacement/{clip('a')}": content(f"replacement_for_corrupted_k400/{clip('a')}"),
    f"val/{clip('b')}": content(clip("b")),
    f"train/{clip('c')}": content(f"../../{clip('c')}"),
    f"train/{clip('a')}": content(clip("a")),
}


@pytest.mark.parametrize("has_ranges", [True, False])
def test_only_listed_clips_are_kept_whole_and_inside_the_folder(server, tmp_path, has_ranges):
    serve_kinetics(server)
    server.has_ranges = has_ranges
    download_clips({letter * 11 for letter in "abcd"}, tmp_path / "deep/k", server.url)
    assert kept(tmp_path / "deep/k") == EXPECTED
    assert all(path.is_relative_to(tmp_path / "deep/k") for path in tmp_path.rglob("*.*"))


def test_a_damaged_archive_gives_nothing_and_is_alone_fetched_again(server, tmp_path):
    serve_kinetics(server)
    good, wanted = server.files["val/part_0.tar.gz"], {letter * 11 for letter in "abc"}
    server.files["val/part_0.tar.gz"] = good[:9000] + bytes([good[9000] ^ 1]) + good[9001:]
    with pytest.raises(UserError, match=r"val/part_0\.tar\.gz is damaged"):
        download_clips(wanted, tmp_path, server.url)
    assert set(EXPECTED) - set(kept(tmp_path)) == {f"val/{clip('b')}"}
    server.files["val/part_0.tar.gz"], before = good, server.gets["train/part_0.tar.gz"]
    download_clips(wanted, tmp_path, server.url)
    assert kept(tmp_path) == EXPECTED and server.gets["train/part_0.tar.gz"] == before


def test_the_task_states_the_size_first(server, tmp_path):
    serve_kinetics(server)
    server.is_flaky = False
    for part, letter in zip(("train", "val", "test"), "abc", strict=True):
        (tmp_path / f"{part}.list").write_text(f"{part} class/{clip(letter)}\n")
    output = luigi("DownloadKinetics", tmp_path / "work", "--split", tmp_path, "--mirror", server.url)
    assert output.startswith("This transfers up to 90") and "3 of the 3 listed clips" in output
    assert kept(tmp_path / "work/kinetics100") == EXPECTED


def test_lists_are_downloaded_once_and_verified(server, tmp_path, monkeypatch):
    texts = {f"repo/{part}.list": f"{part}/clip\n".encode() * 50 for part in ("train", "val", "test")}
    sums = tuple(hashlib.sha256(text).hexdigest() for text in texts.values())
    monkeypatch.setitem(published_lists.SPLITS, "mine", published_lists.Published("repo", "{}.list", sums))
    machine = Machine(tmp_path, mirror=server.url)
    with pytest.raises(UserError, match=f"put them in {tmp_path}/splits/mine"):
        published_lists.fetch("mine", machine)
    server.files = texts | {"repo/val.list": b"other"}
    with pytest.raises(UserError, match="not the published list"):
        published_lists.fetch("mine", machine)
    server.files = texts
    published_lists.fetch("mine", machine)
    server.files = {}
    assert [path.read_bytes() for path in published_lists.fetch("mine", machine).values()] == list(
        texts.values()
    )

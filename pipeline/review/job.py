"""The job behind Review: reopen the run that wrote a file, and serve its page until interrupted."""

import errno
import logging
import signal
import socket
import threading
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from features.errors import UserError
from pipeline.evaluation.specs import Layer
from pipeline.labelling.classify_job import LabelVideos
from pipeline.labelling.run_record import Run, read_run
from pipeline.locating.job import LocateEvents
from pipeline.review.settings import USUAL_PORT, Reviewing
from pipeline.runtime.jobs import Job, OneOff
from pipeline.runtime.messages import counted
from pipeline.runtime.settings import Machine, resolve
from pipeline.runtime.workspace import Workspace

if TYPE_CHECKING:
    from pipeline.review.session import Session

HOST = "127.0.0.1"
THREADS = 8


class ServeReview(OneOff):
    def __init__(self, space: Workspace, given: Mapping[str, Any], model_sections: Layer) -> None:
        settings = resolve(Reviewing, given)
        self._csv, self._port = settings.csv or space.root / "labels.csv", settings.port
        run = read_run(self._csv)
        # The features are in the run's own work folder; if that is gone, they are made again in this one.
        workdir = run.given["workdir"] if Path(run.given["workdir"]).is_dir() else space.root
        super().__init__(Workspace(resolve(Machine, {**given, "workdir": workdir})))
        self.key = uuid.uuid4().hex  # several pages may be open at once
        job = LocateEvents if run.kind == "locate" else LabelVideos
        self._run = job(self.space, _with_her_code(run, settings.method_file), run.model_sections)

    def needs(self) -> list[Job]:
        return list(self._run.needs())

    def outputs(self) -> dict[str, Path]:
        return self._run.outputs()

    def open_session(self) -> Session:
        from pipeline.review.clips import ClipsSession
        from pipeline.review.recordings import RecordingsSession

        return ClipsSession(self._run) if isinstance(self._run, LabelVideos) else RecordingsSession(self._run)

    def work(self) -> None:
        from waitress import create_server

        from pipeline.review.app import create_app

        listener, session = _listen(self._port), self.open_session()
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a page of thumbnails is no overload
        server = create_server(create_app(session), sockets=[listener], threads=THREADS)
        session.start()
        if is_main := threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            address = f"http://{HOST}:{listener.getsockname()[1]}/"
            print(
                f"Review {self._csv.name} at {address}\nEach answer is saved at once. Ctrl-C stops.",
                flush=True,
            )
            server.run()  # returns on Ctrl-C
        finally:
            if is_main:
                signal.signal(signal.SIGTERM, before)
            server.close()
            session.close()
        print(f"\n{self._csv} has your {counted(len(session.answers.current), 'answer')}.", flush=True)


def _with_her_code(run: Run, named: Path | None) -> dict[str, Any]:
    """The run's settings. Its record may come from anyone, so it never decides what code is run."""
    files = [name for name in ("model", "method_file") if str(run.given.get(name, "")).endswith(".py")]
    if files and not named:
        raise UserError(
            f"That run used a method of your own, {run.given[files[0]]}, and a saved file never decides "
            "what code is run. Name it with --method-file."
        )
    return run.given | dict.fromkeys(files, str(named))


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return socket.create_server((HOST, 0))
        raise UserError(f"Cannot listen on port {port} ({error.strerror}). Give another --port.") from None

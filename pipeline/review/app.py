"""The web application: the page, its state, and the run's videos."""

import io
from pathlib import Path
from urllib.parse import urlsplit

import av
from flask import Flask, Response, abort, jsonify, request, send_file
from werkzeug.exceptions import HTTPException

from features.errors import UnreadableError, UserError
from pipeline.review.media import FORMATS, PIECE_SECONDS
from pipeline.review.session import Session

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
KEEP_SECONDS = 3600  # a token names a video's content, so its pieces never change


def create_app(session: Session) -> Flask:
    app = Flask(__name__, static_folder=Path(__file__).with_name("static"))
    app.config |= {"MAX_CONTENT_LENGTH": 1 << 16}
    app.json.sort_keys = False  # type: ignore[attr-defined]
    media = session.media

    @app.before_request
    def refuse_strangers() -> None:
        # Any port will do, since one may be forwarded by ssh.
        if urlsplit(f"//{request.headers.get('Host', '')}").hostname not in ("127.0.0.1", "localhost"):
            abort(403, "Open this page at 127.0.0.1.")
        is_followed_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
        is_ours = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin") or is_followed_link
        if not is_ours or request.origin not in (None, f"http://{request.host}"):
            abort(403, "Other sites may not use this page.")
        if (token := (request.view_args or {}).get("token")) and token not in media.sources:
            abort(404, "That video is not in this run.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(HEADERS)
        if request.path.startswith("/media/") and response.status_code < 400:
            response.headers["Cache-Control"] = f"private, max-age={KEEP_SECONDS}"
        else:
            response.headers["Cache-Control"] = "no-store"
        return response

    @app.errorhandler(HTTPException)
    def refusal(error: HTTPException) -> tuple[Response, int]:
        return jsonify(error=error.description), error.code or 500

    @app.errorhandler(UserError)
    @app.errorhandler(UnreadableError)
    @app.errorhandler(av.FFmpegError)
    @app.errorhandler(OSError)
    def failure(error: Exception) -> tuple[Response, int]:
        return jsonify(error=str(error)), 422

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/state")
    def state() -> Response:
        if request.args.get("unless") == session.version:
            return Response(status=204)
        return jsonify(session.state())

    @app.post("/api/answer")
    def answer() -> Response:
        if not isinstance(request.json, dict):
            abort(400, "Send a JSON object.")
        session.answer(request.json)
        return jsonify(session.state())

    @app.post("/api/undo")
    def undo() -> Response:
        request.get_json()  # no form on another site can send JSON
        session.undo()
        return jsonify(session.state())

    @app.get("/media/<token>")
    def about(token: str) -> Response:
        return jsonify(duration=media.duration(token), pieces=media.n_pieces(token), piece=PIECE_SECONDS)

    @app.get("/media/<token>/thumbnails.jpg")
    def thumbnails(token: str) -> Response:
        return Response(media.thumbnails(token), mimetype="image/jpeg")

    @app.get("/media/<token>/<int:number>.<extension>")
    def piece(token: str, number: int, extension: str) -> Response:
        if extension not in FORMATS or number >= media.n_pieces(token):
            abort(404, "That video has no such piece.")
        return send_file(io.BytesIO(media.piece(token, number, extension)), f"video/{extension}")

    return app

"""HTTP that outlasts dropped connections."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
import tenacity
import urllib3

from features.errors import UserError

ATTEMPTS = 6
FIRST_WAIT = 0.5  # seconds; doubles each time
TIMEOUT = 30


class TransferError(UserError):
    pass


def _is_passing(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError):
        return error.response is not None and error.response.status_code in (408, 429, 500, 502, 503, 504)
    return isinstance(error, requests.RequestException | urllib3.exceptions.HTTPError)


@contextmanager
def _patience(url: str, attempts: int) -> Iterator[tenacity.Retrying]:
    try:
        yield tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_passing),
            stop=tenacity.stop_after_attempt(attempts),
            wait=tenacity.wait_exponential(FIRST_WAIT),
            reraise=True,
        )
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        cause = error if isinstance(error, requests.HTTPError) else type(error).__name__
        raise TransferError(f"Cannot download {url} ({cause}).") from error


def size_of(url: str) -> int:
    def ask() -> int:
        response = requests.head(url, timeout=TIMEOUT, allow_redirects=True)
        response.raise_for_status()
        return int(response.headers.get("Content-Length", 0))

    with _patience(url, ATTEMPTS) as retry:
        return retry(ask)


class Download(io.RawIOBase):
    """A URL as a file, which reconnects where it left off."""

    def __init__(self, url: str, attempts: int = ATTEMPTS) -> None:
        self._url, self._attempts = url, attempts
        self._response: requests.Response | None = None
        self.position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _patience(self._url, self._attempts) as retry:
            data = retry(self._read, len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _read(self, size: int) -> bytes:
        try:
            if self._response is None:
                self._response = self._connect()
            return self._response.raw.read(size)
        except Exception:
            self._hang_up()
            raise

    def _connect(self) -> requests.Response:
        headers = {"Accept-Encoding": "identity"} | (
            {"Range": f"bytes={self.position}-"} if self.position else {}
        )
        response = requests.get(self._url, headers=headers, stream=True, timeout=TIMEOUT)
        response.raise_for_status()
        behind = 0 if response.status_code == 206 else self.position  # a server may ignore Range
        while behind and (skipped := response.raw.read(min(behind, 1 << 20))):
            behind -= len(skipped)
        return response

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
        self._response = None

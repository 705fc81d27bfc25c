"""HTTP with retries that cannot run a job twice."""

import ssl
import time
import uuid
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import httpx

Progress = Callable[[float], None]

TRY_AGAIN = {429, 502, 503, 504}  # the server, or a proxy before it, may do better in a moment
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 10.0
CONNECT_S = 5.0
REPLY_S = 120.0  # the longest that a call may stay silent: an overlay of a large scan takes seconds
HOLD_S = 30.0  # the server holds a poll this long: within what proxies allow
HOLD_WITH_PROGRESS_S = 0.25
LOOPBACK = {"127.0.0.1", "localhost", "::1"}  # never reached through the environment's proxy


class PartposeError(Exception):
    """The server refused a call, a job did not succeed, or no answer came (`status` is then None)."""

    def __init__(self, detail: str, status: int | None = None, job: str | None = None) -> None:
        super().__init__(detail)
        self.detail, self.status, self.job = detail, status, job


def path(*segments: str) -> str:
    """An address under /v1. Dots are escaped too, or a model named `..` would stand for its database."""
    return "/v1/" + "/".join(quote(s, safe="") if s.strip(".") else s.replace(".", "%2E") for s in segments)


class Transport:
    """One pool of connections to one server. Threads may share it."""

    def __init__(self, url: str, api_key: str | None, retries: int) -> None:
        self.url, self._retries = url, retries
        if not url.startswith(("http://", "https://")):
            raise PartposeError(f"The server's address must begin with http:// or https://, unlike {url!r}.")
        self.http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {api_key.strip()}"} if api_key else {},
            timeout=httpx.Timeout(REPLY_S, connect=CONNECT_S),
            # Plain HTTP needs no certificates, and loading them takes longer than a small job.
            verify=url.startswith("https://") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=httpx.URL(url).host not in LOOPBACK,
        )

    def send(self, method: str, address: str, **request: Any) -> httpx.Response:
        """A successful reply. A DELETE is sent only once: a second would remove the job that the first cancelled."""
        tries_left, pause = 0 if method == "DELETE" else self._retries, FIRST_PAUSE_S
        while True:
            try:
                reply = self.http.request(method, address, **request)
            except httpx.TransportError as error:
                if not tries_left:
                    raise PartposeError(f"No answer from {self.url} ({error}). Is `partpose serve` running?") from error
            else:
                if reply.is_success:
                    return reply
                if reply.status_code not in TRY_AGAIN or not tries_left:
                    raise _refusal(reply)
                asked = reply.headers.get("Retry-After", "")
                pause = max(pause, float(asked)) if asked.isdigit() else pause
            time.sleep(min(pause, LONGEST_PAUSE_S))
            tries_left, pause = tries_left - 1, pause * 2

    def run(
        self, method: str, address: str, progress: Progress | None, timeout: float | None, **request: Any
    ) -> dict[str, Any]:
        """Make a job and wait for it. Every try carries one key, so a lost reply finds the first job again."""
        until = None if timeout is None else time.monotonic() + timeout
        headers = {"Idempotency-Key": str(uuid.uuid4())}
        job = self.send(method, address, params=_hold(progress, until), headers=headers, **request).json()
        while job["status"] in ("queued", "running"):
            if progress:
                progress(job["progress"])
            if until is not None and time.monotonic() >= until:
                raise PartposeError(f"Job {job['id']} is still {job['status']} after {timeout:g} s.", job=job["id"])
            job = self.send("GET", path("jobs", job["id"]), params=_hold(progress, until)).json()
        if job["status"] != "succeeded":
            error = job["error"] or {"detail": f"Job {job['id']} was {job['status']}."}
            raise PartposeError(error["detail"], error.get("status"), job["id"])
        if progress:
            progress(1.0)
        return job


def _hold(progress: Progress | None, until: float | None) -> dict[str, float]:
    seconds = HOLD_WITH_PROGRESS_S if progress else HOLD_S
    return {"wait": seconds if until is None else round(max(0.001, min(seconds, until - time.monotonic())), 3)}


def _refusal(reply: httpx.Response) -> PartposeError:
    if reply.headers.get("Content-Type", "").startswith("application/problem+json"):
        problem = reply.json()
        return PartposeError(problem["detail"], reply.status_code, problem.get("job"))
    return PartposeError(f"{reply.url} replied {reply.status_code} {reply.reason_phrase}.", reply.status_code)

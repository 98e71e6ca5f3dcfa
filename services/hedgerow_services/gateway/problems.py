"""Errors as JSON."""

import msgspec
from aiohttp import web


class Problem(msgspec.Struct):
    """Why a request failed."""

    reason: str
    detail: str


class Refused(Exception):
    def __init__(self, status: int, reason: str, detail: str) -> None:
        self.status, self.problem = status, Problem(reason, detail)

    def response(self) -> web.Response:
        response = json_response(self.problem, self.status)
        if self.status in (429, 503):
            response.headers["Retry-After"] = "1"
        if self.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response


def json_response(content: object, status: int = 200) -> web.Response:
    body = content if isinstance(content, bytes) else msgspec.json.encode(content)
    return web.Response(body=body, status=status, content_type="application/json")

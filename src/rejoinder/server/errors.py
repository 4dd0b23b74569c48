"""Every refusal has the shape that OpenAI's clients expect."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from rejoinder.errors import RejoinderError
from rejoinder.server.limits import MAX_CHARACTERS


class Problem(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class Refusal(BaseModel):
    error: Problem


REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "model": Refusal,
        "description": "400 bad input, 401 wrong key, 403 another site's page, 413 too large, 429 too busy.",
    }
}


class RefusedError(HTTPException):
    def __init__(
        self,
        status: int,
        message: str,
        param: str | None = None,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, message, headers)
        self.param, self.code = param, code


def within_limit(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if sum(len(message["content"]) for message in messages) > MAX_CHARACTERS:
        advice = "Send only the latest turns."
        raise RefusedError(413, f"A conversation may have at most {MAX_CHARACTERS:,} characters. {advice}")
    return messages


def response_to(error: Exception) -> Response:
    refused = _as_refusal(error)
    kind = {429: "rate_limit_error", 500: "server_error"}.get(refused.status_code, "invalid_request_error")
    problem = {"message": refused.detail, "type": kind, "param": refused.param, "code": refused.code}
    return Response(json.dumps({"error": problem}), refused.status_code, refused.headers, "application/json")


def _as_refusal(error: Exception) -> RefusedError:
    match error:
        case RefusedError():
            return error
        case HTTPException():
            return RefusedError(error.status_code, error.detail, headers=error.headers)
        case RejoinderError():
            return RefusedError(400, str(error))
        case RequestValidationError():
            first = error.errors()[0]
            path, cause = first["loc"][1:], first["msg"].removeprefix("Value error, ")
            if first["type"] == "json_invalid" or not (path or first["type"] == "value_error"):
                return RefusedError(400, "The body must be a JSON object, sent as application/json.")
            place = ".".join(map(str, path))[:200]
            return RefusedError(400, f"{place}: {cause}" if place else cause, place or None)
    return RefusedError(500, "The server failed to answer.")


def handle_errors(app: FastAPI) -> None:
    async def handle(_request: Request, error: Exception) -> Response:
        return response_to(error)

    for kind in (HTTPException, RejoinderError, RequestValidationError, Exception):
        app.add_exception_handler(kind, handle)

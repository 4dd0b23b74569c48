"""Error responses, all of which have the shape that OpenAI's clients expect."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from rejoinder.errors import RejoinderError
from rejoinder.server.limits import MAX_CHARACTERS

_ERROR_TYPES = {429: "rate_limit_error", 500: "server_error"}  # any other status is an invalid request


class Problem(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class Refusal(BaseModel):
    error: Problem


# This describes a route's refusals in the OpenAPI schema.
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "model": Refusal,
        "description": "400 bad input, 401 wrong key, 403 another site's page, 413 too large, 429 too busy.",
    }
}


class RefusedError(HTTPException):
    """A request is refused. `param` names the field at fault, and `code` is OpenAI's name for the cause."""

    def __init__(
        self,
        status: int,
        message: str,
        param: str | None = None,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(status, message, headers)
        self.param = param
        self.code = code


def check_conversation_length(texts: Iterable[str]) -> None:
    if sum(map(len, texts)) > MAX_CHARACTERS:
        advice = "Send only the latest turns."
        raise RefusedError(413, f"A conversation may have at most {MAX_CHARACTERS:,} characters. {advice}")


def handle_errors(app: FastAPI) -> None:
    async def handle(_request: Request, error: Exception) -> Response:
        return error_response(error)

    for error_class in (HTTPException, RejoinderError, RequestValidationError, Exception):
        app.add_exception_handler(error_class, handle)


def error_response(error: Exception) -> Response:
    refusal = _as_refusal(error)
    error_type = _ERROR_TYPES.get(refusal.status_code, "invalid_request_error")
    problem = {"message": refusal.detail, "type": error_type, "param": refusal.param, "code": refusal.code}
    return Response(json.dumps({"error": problem}), refusal.status_code, refusal.headers, "application/json")


def _as_refusal(error: Exception) -> RefusedError:
    match error:
        case RefusedError():
            return error
        case HTTPException():
            return RefusedError(error.status_code, error.detail, headers=error.headers)
        case RejoinderError():
            return RefusedError(400, str(error))
        case RequestValidationError():
            return _invalid_body(error)
    return RefusedError(500, "The server failed to answer.")


def _invalid_body(error: RequestValidationError) -> RefusedError:
    """Only the first fault is reported."""
    fault = error.errors()[0]
    path = fault["loc"][1:]
    if fault["type"] == "json_invalid" or (not path and fault["type"] != "value_error"):
        return RefusedError(400, "The body must be a JSON object, sent as application/json.")
    cause = fault["msg"].removeprefix("Value error, ")
    param = ".".join(map(str, path))[:200]
    if not param:
        return RefusedError(400, cause)
    return RefusedError(400, f"{param}: {cause}", param)

"""The application: its routes, and what every request passes through."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.middleware.cors import CORSMiddleware

from rejoinder.server.chat_completions import chat_routes
from rejoinder.server.conversation_log import ConversationLog
from rejoinder.server.errors import handle_errors
from rejoinder.server.feedback import feedback_routes
from rejoinder.server.guard import Access, Guard
from rejoinder.server.metrics import Metrics, MetricsMiddleware
from rejoinder.server.page import page_routes
from rejoinder.server.responses import response_routes
from rejoinder.server.service import Service
from rejoinder.server.suggestions import suggestion_routes
from rejoinder.server.transcripts import transcript_routes


def create_app(service: Service, access: Access, log: ConversationLog | None = None) -> FastAPI:
    """With a `log`, the conversations that come with feedback are kept in it."""
    # FastAPI's documentation pages are off, since they load scripts from other sites.
    app = FastAPI(title="Rejoinder", version=version("rejoinder"), docs_url=None, redoc_url=None)
    app.include_router(suggestion_routes(service))
    app.include_router(feedback_routes(service, log))
    app.include_router(_status_routes(service.metrics))
    for routes in (chat_routes(service), response_routes(service)):
        app.include_router(routes)
        app.include_router(routes, prefix="/v1")  # Chatwoot appends /v1 to an address that may have it already
    app.include_router(transcript_routes())
    app.include_router(page_routes())
    handle_errors(app)
    # A request passes the middleware that was added last first.
    app.add_middleware(Guard, access=access, stopping=service.stopping)
    if access.origins:
        app.add_middleware(CORSMiddleware, allow_origins=access.origins, allow_methods=["*"], allow_headers=["*"])
    app.add_middleware(MetricsMiddleware, metrics=service.metrics)
    return app


def _status_routes(metrics: Metrics) -> APIRouter:
    router = APIRouter()

    @router.get("/health", operation_id="health")
    async def health() -> dict[str, str]:
        """It answers only once the model is loaded."""
        return {"status": "ok"}

    @router.get("/metrics", include_in_schema=False)
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return router

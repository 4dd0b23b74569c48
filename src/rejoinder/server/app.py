"""The application: its routes, and what every request passes through."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.middleware.cors import CORSMiddleware

from rejoinder.server.batching import Batcher
from rejoinder.server.chat import chat_routes
from rejoinder.server.errors import handle_errors
from rejoinder.server.guard import Access, Guard
from rejoinder.server.metrics import Measured, Metrics
from rejoinder.server.page import page_routes
from rejoinder.server.suggestions import suggestion_routes
from rejoinder.suggest.responder import Responder


def create_app(responder: Responder, name: str, access: Access) -> FastAPI:
    # The usual documentation pages load scripts from elsewhere.
    app = FastAPI(title="Rejoinder", version=version("rejoinder"), docs_url=None, redoc_url=None)
    metrics = Metrics()
    batcher = Batcher(responder, metrics)
    for routes in (suggestion_routes(batcher), chat_routes(batcher, name), _status_routes(metrics), page_routes()):
        app.include_router(routes)
    handle_errors(app)
    app.add_middleware(Guard, access=access)
    if access.origins:
        app.add_middleware(CORSMiddleware, allow_origins=access.origins, allow_methods=["*"], allow_headers=["*"])
    app.add_middleware(Measured, metrics=metrics)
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

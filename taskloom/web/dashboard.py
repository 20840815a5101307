"""The stock rq-dashboard, on our connection."""

from typing import Any

import redis
from a2wsgi import WSGIMiddleware
from flask import Flask, Response, abort, request
from rq.exceptions import InvalidJobOperation, NoSuchJobError
from rq_dashboard import default_settings, web

from taskloom_core.store.rq_prefix import RqConnection

# Its pages have inline scripts, and build their templates with eval.
_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; form-action 'self'"
)


def app(connection: redis.Redis, workspace: str) -> Any:
    """It shows the keys under this workspace's prefix."""
    renaming = RqConnection(connection, workspace)
    flask = Flask("rq_dashboard")
    flask.config.from_object(default_settings)
    # It prints its URL on every page and can't parse all of ours, so it gets a name and a ready connection.
    flask.config["RQ_DASHBOARD_REDIS_URL"] = "Taskloom's Redis"
    web.from_url = lambda *_, **__: (None, renaming)  # type: ignore[attr-defined]
    web.setup_rq_connection(flask)  # type: ignore[no-untyped-call]
    flask.register_blueprint(web.blueprint)

    @flask.before_request
    def refuse_changes_by_get() -> None:
        if request.endpoint == "rq_dashboard.requeue_all" and request.method != "POST":
            abort(405)

    @flask.before_request
    def use_the_stored_prefix() -> None:
        renaming.refresh()

    @flask.errorhandler(NoSuchJobError)
    @flask.errorhandler(InvalidJobOperation)
    def gone(_error: Exception) -> tuple[str, int]:
        return "That job has moved on or gone. Only the latest finished jobs are kept; the board has every task.", 404

    @flask.after_request
    def allow_its_scripts(response: Response) -> Response:
        response.headers["content-security-policy"] = _POLICY
        return response

    return WSGIMiddleware(flask, workers=4)  # type: ignore[arg-type]

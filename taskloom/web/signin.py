"""Signing a browser in: by a one-time link, or by pasting a token."""

import base64
import hashlib
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from taskloom_core.serving.tokens import FOR_BROWSER, Tokens, digest
from taskloom_mcp.authentication.guard import SIGN_IN, cookie_name
from taskloom_mcp.threads import on_shared_thread

_COOKIE_SECONDS = 30 * 86_400
_LONGEST_FORM = 1_000
_STYLE = """:root{color-scheme:light dark;font:16px/1.5 system-ui}body{max-width:28rem;margin:18vh auto;padding:0 1rem}
form{display:flex;gap:.5rem}input,button{font:inherit;padding:.4rem .7rem}input{flex:1;min-width:0}"""
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; form-action 'self'; frame-ancestors 'none'"


def page(problem: str = "") -> Response:
    """`problem` is our own text, never the caller's."""
    html = f"""<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Sign in to Taskloom</title><style>{_STYLE}</style><h1>Taskloom</h1><p role="alert"><b>{problem}</b></p>
<p>Open a link from <code>taskloom token link</code>, or paste a token.</p>
<form method="post" action="{SIGN_IN}"><input name="token" type="password" aria-label="Token" required autofocus>
<button>Sign in</button></form></html>"""
    return HTMLResponse(html, 401, {"www-authenticate": "Bearer", "content-security-policy": _POLICY})


def routes(tokens: Tokens) -> list[Route]:
    async def sign_in(request: Request) -> Response:
        if request.method == "POST":
            fits = int(request.headers.get("content-length", _LONGEST_FORM)) < _LONGEST_FORM
            token = (
                parse_qs((await request.body()).decode(errors="replace") if fits else "").get("token", [""])[0].strip()
            )
            if await on_shared_thread(tokens.identify, [digest(token)]) == [None]:
                return page("That is not a valid token.")
        elif request.method == "GET" and (code := request.query_params.get("code")):
            redeemed = await on_shared_thread(tokens.redeem, code)
            if not (token := redeemed or ""):
                return page("That link has been used, or has expired.")
        else:
            return page()
        secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
        response = RedirectResponse("/", 303)
        response.set_cookie(cookie_name(request), token, _COOKIE_SECONDS, secure=secure, httponly=True, samesite="lax")
        return response

    async def sign_out(request: Request) -> Response:
        if (token := request.cookies.get(cookie_name(request), "")).startswith(FOR_BROWSER):
            await on_shared_thread(tokens.forget, digest(token))
        response = RedirectResponse("/", 303)
        response.delete_cookie(cookie_name(request))
        return response

    return [Route(SIGN_IN, sign_in, methods=["GET", "POST"]), Route("/signout", sign_out, methods=["POST"])]

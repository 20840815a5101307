"""`taskloom serve`, and the tokens that open it."""

import logging
import signal
import socket
from contextlib import closing, suppress
from typing import get_args

import click

from taskloom.cli import options, terminal
from taskloom.cli.gateway_options import max_wait_flag, run_loop, toolsets_flag
from taskloom.cli.local_workers import local_workers
from taskloom_core import InvalidInputError, Orchestrator
from taskloom_core.administration import Administration
from taskloom_core.model.parsing import parse
from taskloom_core.projects.settings import Settings
from taskloom_core.serving.tokens import SIGN_IN_SECONDS, Identity, Role, Tokens

log = logging.getLogger("taskloom.gateway")

PORT = 8765


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise InvalidInputError(f"Can't listen on {host} port {port}: {error.strerror}.") from None
    return listener


def _interrupt(*_: object) -> None:
    """Not Python's own handler, which asyncio would replace with one that cancels the server."""
    raise KeyboardInterrupt


def _link(tokens: Tokens, identity: Identity, url: str) -> str:
    return f"{url.rstrip('/')}/signin?code={tokens.invite(identity)}"


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65_535), default=PORT, show_default=True)
@options.setting(
    "--allowed-host", "allowed_hosts", multiple=True, metavar="NAME", help="A name that clients use for it."
)
@click.option("--no-auth", is_flag=True, help="Let every program on this machine in. Only on loopback.")
@toolsets_flag
@max_wait_flag
@options.workers_flag(0)
@options.worker_flags
@options.log_flags
@options.with_settings
def serve(
    settings: Settings,
    host: str,
    port: int,
    no_auth: bool,
    toolsets: str,
    max_wait: float,
    workers: int,
    concurrency: int,
    verbose: bool,
) -> None:
    """Serve MCP at /mcp, the board at /, rq-dashboard at /rq, /metrics and /healthz."""
    from taskloom.web import app
    from taskloom_mcp.authentication.origins import is_loopback
    from taskloom_mcp.toolsets import load

    if no_auth and (not is_loopback(host) or settings.allowed_hosts):
        raise InvalidInputError(
            "--no-auth is only for loopback, with no other host names. Use `taskloom token create`."
        )
    options.start_logging(settings, verbose)
    chosen = load(toolsets, max_wait)
    owner = Identity(user=settings.user, workspace=settings.workspace, role="admin")
    with closing(options.open_server(settings)) as server, _listen(host, port) as listener:
        name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        url = f"http://{name}:{listener.getsockname()[1]}"
        (administration := Administration.on(server, settings.workspace)).store_automation(settings)
        tokens = administration.tokens
        if not no_auth and not tokens.all():  # on standard output, apart from the log
            terminal.say(f"Sign in with this link. It works once, within {SIGN_IN_SECONDS // 60} minutes:")
            terminal.say(_link(tokens, owner, url))
        settings.allowed_hosts.append(host)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _interrupt)
        with suppress(KeyboardInterrupt), local_workers(settings, workers, concurrency) as pool:
            log.info("The board is at %s/ and MCP at %s/mcp", url, url)
            run_loop(app.serve(settings, server, chosen, listener, owner if no_auth else None))
            if pool:
                pool.shut_down()
                pool.join()


@click.group()
def token() -> None:
    """Bearer tokens for `serve`. Each is for one user, workspace and role."""


def _identity_flags(command: options.Command) -> options.Command:
    roles = "read can't change anything. admin also opens /rq and /metrics, which span workspaces."
    command = click.option("--role", type=click.Choice(get_args(Role)), default="write", show_default=True, help=roles)(
        command
    )
    return click.option("--user", metavar="NAME", help="Whose it is.  [default: you]")(command)


def _identity(tasks: Orchestrator, user: str | None, role: Role) -> Identity:
    return parse(Identity, {"user": user or tasks.user, "workspace": tasks.workspace, "role": role})


@token.command()
@_identity_flags
@options.with_tasks
def create(tasks: Orchestrator, user: str | None, role: Role) -> None:
    """Print a new token. It can't be shown again."""
    terminal.say(Administration.of(tasks).tokens.create(_identity(tasks, user, role)))


@token.command()
@_identity_flags
@click.option(
    "--url", default=f"http://127.0.0.1:{PORT}", show_default=True, help="Where the browser finds the server."
)
@options.with_tasks
def link(tasks: Orchestrator, user: str | None, role: Role, url: str) -> None:
    """Print a link that signs one browser in, with a token of its own."""
    terminal.say(_link(Administration.of(tasks).tokens, _identity(tasks, user, role), url))


@token.command("list")
@options.json_flag
@options.with_tasks
def list_tokens(tasks: Orchestrator, as_json: bool) -> None:
    """List the workspace's tokens by id."""
    found = Administration.of(tasks).tokens.all()
    if as_json:
        return terminal.print_json({"tokens": [info.dump() for info in found]})
    for info in found:
        terminal.say(f"{info.id}  {info.role:5}  {info.created_at.astimezone():%F %R}  {info.user}")
    return None


@token.command()
@click.argument("id_or_token")
@options.with_tasks
def revoke(tasks: Orchestrator, id_or_token: str) -> None:
    """Revoke a token at once, ending its open requests too."""
    info = Administration.of(tasks).tokens.revoke(id_or_token)
    terminal.say(f"Revoked {info.id}, the {info.role} token of {info.user}.")

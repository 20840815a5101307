"""How the private toolsets reach the caller's share of a list or a focus stack."""

from taskloom_core.todos.client_shares import SharedSpace
from taskloom_core.todos.private_lists import Kind
from taskloom_mcp.tools.toolset import Call


def only_watches(call: Call) -> bool:
    """A read token can have no work of its own, so it is shown the user's, and takes nothing up."""
    return call.identity.role == "read"


def shared(call: Call, kind: Kind, *, takes_up: bool = True) -> SharedSpace:
    if only_watches(call):
        return SharedSpace(call.space(kind), None, takes_up=False)
    return SharedSpace(call.space(kind), call.identity.client, takes_up=takes_up)

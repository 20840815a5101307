from contextlib import contextmanager
from unittest.mock import patch

from taskloom_core.store import lua_loader


@contextmanager
def use_lua(folder):
    """Has the connections that this process makes meanwhile run the Lua of another folder."""
    with patch.object(lua_loader, "LUA_DIRECTORY", folder):
        lua_loader.library.cache_clear()
        try:
            yield lua_loader.library()
        finally:
            lua_loader.library.cache_clear()

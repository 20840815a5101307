"""Converts workers' sessions: the tasks that each holds move from a set of their own into its entry in `sessions`."""

from taskloom_core.store.migrations.raw_workspace import PAGE, RawWorkspace, pages


def list_held_tasks(workspace: RawWorkspace) -> None:
    sessions = workspace.prefix + "sessions"
    for session, entry in workspace.redis.hscan_iter(sessions, count=PAGE):
        held = set(workspace.redis.sscan_iter(f"{workspace.prefix}held:{session.decode()}", count=PAGE))
        turn = entry.split()[0]
        workspace.write(("HSET", sessions, session, b" ".join([turn, b"0 0|", *sorted(held, key=int)])))


def remove_held_sets(workspace: RawWorkspace) -> None:
    """This is a stage of its own, so that the one before it can be run again."""
    for keys in pages(workspace.redis.scan_iter(workspace.prefix + "held:*", PAGE)):
        workspace.write(("UNLINK", *keys))

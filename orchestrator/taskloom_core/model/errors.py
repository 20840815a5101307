"""What can go wrong. Each message names the thing, the cause and the way out."""


class TaskloomError(Exception):
    """The root of every error that Taskloom raises."""


class InvalidInputError(TaskloomError):
    """An argument, a plan or a setting is malformed or past a limit."""


class CycleError(InvalidInputError):
    """Tasks would wait for each other."""


class NotFoundError(TaskloomError):
    """No such task, group or memory."""


class ConflictError(TaskloomError):
    """The task's state does not allow this."""


class BlockedError(ConflictError):
    """The task's dependencies have not completed."""


class StaleClaimError(ConflictError):
    """The claim token is no longer the task's."""


class StoreError(TaskloomError):
    """Redis is full, too old, wrongly set up, or holds a newer format."""


class UnavailableError(StoreError):
    """Redis can't be reached."""


class StuckOperationError(StoreError):
    """A wide operation can't go on, and holds up every other call on its workspace."""


REFUSALS: dict[str, type[TaskloomError]] = {
    "invalid": InvalidInputError,
    "cycle": CycleError,
    "not_found": NotFoundError,
    "conflict": ConflictError,
    "blocked": BlockedError,
    "stale_claim": StaleClaimError,
    "store": StoreError,
    "stuck": StuckOperationError,
}

"""The limit on every size that a caller controls. Text is counted in characters, JSON in bytes."""

TITLE = 1_000
DESCRIPTION = 100_000
NOTE = 4_000
ERROR = 10_000
TRACEBACK = 10_000
NAME = 128  # a key, tag, tool, handler, agent or group
TAGS = 50
TOOLS = 50
JSON_BYTES = 1_048_576  # params, or a result
PLAN_TASKS = 250_000
PLAN_EDGES = 2_500_000
PLAN_BYTES = 128 * 1_048_576
STORED_DEPENDENCIES = 1_000  # tasks outside its plan that one task names in one call
PAGE = 1_000
CLAIMS = 100
WAITED_TASKS = 200
ATTEMPTS = 1_000
SECONDS = 30 * 86_400  # a timeout, lease or delay
YEARS = range(1970, 5000)  # of notBefore: Lua's JSON keeps 14 digits of its milliseconds
LINKS = 100  # memories a task
OUTLINE_ITEMS = 10_000  # in a private list or focus stack
IMPORT_BYTES = 1024 * 1_048_576
# The engine enforces these, and gets them from here.
DEPTH = 128
INHERITED_DEPENDENCIES = 1_000_000  # that one deletion hands on
DEFAULT_ATTEMPTS = 3
NOTES = 1_000
NOTE_BYTES = 1_048_576  # of all a task's notes, which are read in one call
HISTORY = 100  # attempts kept

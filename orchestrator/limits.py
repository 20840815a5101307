"""The limit on every size that a caller controls. Text is counted in characters, JSON in bytes.

The engine holds three more: nesting (family.lua), notes (texts.lua) and history (attempts.lua).
"""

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

-- A task's record: everything that the engine decides by, and none of the user's text. All times are milliseconds.
-- record_text.lua has its stored form.
local budget = require('runtime.budget')
local call = require('runtime.call')
local hashes = require('runtime.hashes')
local record_text = require('model.record_text')
local child_standings = require('model.child_standings')
local state_index = require('model.state_index')

---@class Task
---@field id string
---@field state State Only the gate assigns this.
---@field root string A task with no parent is its own root.
---@field parent string or ''
---@field order integer its place in its group
---@field waits integer its unfinished dependencies, plus one while its parent waits
---@field priority integer 1 (high) to 3 (low)
---@field handler string or ''
---@field attempts integer the number of the current or last attempt
---@field serial integer the number of its latest ticket
---@field ticket Ticket
---@field created integer
---@field changed integer when its state last changed
---@field holder string who has the current attempt; after a plain success, who had the last
---@field started integer when that attempt started
---@field token string that attempt's, or ''
---@field directory string the id of the directory in which that attempt runs, or ''
---@field due integer when a scheduled task is ready, or an agent's lease lapses; else 0
---@field extra Extra
---@field counts Counts|false a container's children, by standing
---The rest lasts only for the call. See `refresh`.
---@field stored any[]|false the record as it was read
---@field lane string|false the one that it is stored in
---@field standing Standing as its container counts it
---@field touched boolean It will be written.
---@field only_counts_changed? boolean
---@field announced? boolean It gets an event even if its state is the same.
---@field unsettled? boolean A step is waiting to bring its state in line with its counts.
---@field reported? boolean Its worker ended the attempt, and need not be told.
---@field succeeded? boolean
---@field is_sampled? boolean RQ is to list its ticket as finished.
---@field is_off_queue? boolean Its queued ticket is not in RQ's list.
---@field had_due_date? integer
---@field side_lane? string the one that it is stored in
---@field position? integer among its container's children

---What most tasks lack. First come the options that the user set, then what the engine remembers.
---@class Extra
---@field once? true retryOnFailure is false
---@field max_attempts? integer
---@field timeout? integer
---@field not_before? integer
---@field due_at? integer
---@field verify? true It has a verification method.
---@field sources? true Its params refer to results.
---@field allow_failure? true
---@field run_when? 'finished'|'failed'
---@field assignee? string
---@field verifier? 'human'
---@field check? string the handler that checks its work
---@field rounds? integer how often that may send it back
---@field check_timeout? integer
---@field signal? string the one that it waits for
---@field signal_timeout? integer
---@field fate? Fate what its dependents have been told, unless its state says that
---@field dead? integer how many of its `waits` will never be over by themselves
---@field failed_dependencies? integer only if it runs when one has failed
---@field needless_dependencies? integer those that a rule has skipped
---@field stuck? integer how many of a container's children will never finish by themselves
---@field skipped? true a container that was skipped as a whole
---@field by_rule? 'own'|'container' whose rule skipped it
---@field checked? 'passed'|'failed' a container's check
---@field check_task? string the task that is checking it
---@field checks? string the task that it is checking
---@field failed_checks? integer
---@field round? integer how often its work has been sent back
---@field feedback? true
---@field questions? integer how many of its questions are open
---@field asked_by? string the task that waits for its answer
---@field is_question? true
---@field is_hook? true
---@field signals? integer how many a main task's group has been sent
---@field signal_bytes? integer
---@field permits? string[] the allowances of which it has a part
---@field parked? {allowance: string, priority: integer, place: integer} where it waits for another
---@field checkout? string the one that submitted it, unless that is its root's
---@field group? string a main task's name for its group
---@field last_order? integer the highest `order` in a main task's group
---@field depth? integer how many containers are above a container
---@field outside? true It depends on a task of another group.
---@field held_by? string the kind of hold that keeps it pending, other than dependencies
---@field cancelled? true a container that was cancelled as a whole
---@field closed? true a container that was completed by hand
---@field reopened? true a container that stays open until it gains a subtask
---@field expanded? true Its subtasks came from its handler.
---@field verdict? 'verified'|'failed'
---@field failures? integer
---@field delays? integer those of its failures that named their own delay
---@field losses? integer
---@field resets? integer
---@field numbered? true The next attempt keeps the number of the last.
---@field alone? true It was in a process that crashed, so it gets one of its own.
---@field stopping? string a revoked token, whose handler may still be running
---@field lease? integer the term of an agent's claim
---@field graced? true That lease has had one more term, after an outage.
---@field user? string whose agent has the claim
---@field client? string the MCP client that has the claim
---@field lapsed? LapsedClaim
---@field aside? string the checkout for which its ticket has been set aside
---@field missed? {serial: integer, since: integer} when its ticket was first found to be off its queue
---@field erred? true It has an error.
---@field history? true
---@field notes? integer
---@field note_bytes? integer

---@class LapsedClaim
---@field holder string
---@field directory? string
---@field lease? integer
---@field user? string
---@field client? string

local records = {}

local decode, recall, counts_of = cjson.decode, record_text.recall, record_text.counts
local peek, lane_of, LEAF_STANDING = hashes.peek, state_index.lane_of, child_standings.OF_LEAF

---@type table<string, Task|false>, Task[]
local loaded, changed = {}, {}

function records.open()
  loaded, changed = {}, {}
end

---@param id string
---@param text string
---@return Task
local function parse(id, text)
  local row = decode(text)
  local state, created, counts = row[1], row[11], row[19] and counts_of(row[19]) or false
  ---@type Task
  local task = {
    id = id,
    state = state,
    root = row[2],
    parent = row[3],
    order = row[4],
    waits = row[5],
    priority = row[6],
    handler = row[7],
    attempts = row[8],
    serial = row[9],
    ticket = row[10],
    created = created,
    changed = created + row[12],
    holder = row[13],
    started = created + row[14],
    token = row[15],
    due = row[16],
    extra = row[17],
    directory = row[18] or '',
    counts = counts,
    stored = row,
    lane = false,
    standing = LEAF_STANDING[state] or (row[8] > 0 and 'running' or 'ready'),
    touched = false,
  }
  if next(row[17]) then
    task.standing, task.side_lane = child_standings.of(task), state_index.side_lane_of(task)
  end
  task.lane = lane_of(task)
  return task
end

---Drops what lasts only for a call. Setting an absent field to nil still makes Lua add it, so this looks first.
---@param task Task
---@return Task
local function refresh(task)
  task.touched = false
  if task.counts then
    task.only_counts_changed, task.unsettled = nil, nil
  end
  if task.is_off_queue then task.is_off_queue = nil end
  if task.announced or task.reported or task.succeeded or task.had_due_date or task.position then
    task.announced, task.reported, task.succeeded, task.is_sampled = nil, nil, nil, nil
    task.had_due_date, task.position = nil, nil
  end
  return task
end

---@param id string
---@return Task|false
function records.find(id)
  local task = loaded[id]
  if task == nil then
    local text = peek('tasks', id)
    local known = text and recall(id, text)
    task = known and refresh(known) or text and parse(id, text)
    loaded[id], budget.spent = task, budget.spent + 0.6
    return task
  end
  return task and task.state ~= 'deleted' and task
end

local find = records.find

---Refuses the call if there is no such task.
---@param id string
---@return Task
function records.get(id)
  local task = find(id)
  if not task then call.refuse('not_found', 'There is no task t' .. id .. ' in this workspace.') end
  return task --[[@as Task]]
end

---Refuses a check, which is a task only so that workers can run it.
---@param id string
---@return Task
function records.get_ordinary(id)
  local task = records.get(id)
  if task.extra.checks then
    call.refuse('conflict', 't' .. id .. ' is the check of t' .. task.extra.checks .. '. Act on that task instead.')
  end
  return task
end

---@param name string a group's name, or its main task's id
---@return Task main_task
function records.group(name)
  local id = hashes.get('groups', name) or string.match(name, '^t?(%d+)$')
  local main = id and find(id)
  if not main or not main.extra.group then
    call.refuse('not_found', 'There is no group "' .. name .. '" in this workspace.')
  end
  return main --[[@as Task]]
end

---@param task Task
---@return Task|false
function records.parent(task) return task.parent ~= '' and find(task.parent) end

---Has the task written when the call ends.
---@param task Task
function records.touch(task)
  if task.touched then
    if task.only_counts_changed then task.only_counts_changed = false end
  else
    task.touched, changed[#changed + 1], budget.spent = true, task, budget.spent + 1.4
  end
end

---The same for a container of which nothing but the counts has changed.
---@param container Task
function records.touch_counts(container)
  if container.touched then return end
  records.touch(container)
  container.only_counts_changed = true
end

---Marks a change that people can see although the state stays the same.
---@param task Task
function records.announce(task)
  task.announced = true
  records.touch(task)
end

---@param id string
---@param priority integer
---@param handler string
---@param extra Extra
---@return Task
function records.create(id, priority, handler, extra)
  local now = call.now
  ---@type Task
  local task = {
    id = id,
    state = 'pending',
    root = id,
    parent = '',
    order = 0,
    waits = 0,
    priority = priority,
    handler = handler,
    attempts = 0,
    serial = 0,
    ticket = '',
    created = now,
    changed = now,
    holder = '',
    started = now,
    token = '',
    due = 0,
    extra = extra,
    directory = '',
    counts = false,
    stored = false,
    lane = false,
    standing = 'pending',
    touched = true,
  }
  loaded[id], changed[#changed + 1], budget.spent = task, task, budget.spent + 1.4
  return task
end

---@return Task[]
function records.changed() return changed end

return records

-- The phases of an edit that only read, and refuse it if it can't be made.
local call = require('runtime.call')
local cancel_and_retry = require('model.cancel_and_retry')
local containers = require('model.containers')
local cycles = require('model.cycles')
local gate = require('model.gate')
local guards = require('model.guards')
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')
local message_names = require('model.message_names')
local needed_results = require('model.needed_results')
local numbers = require('runtime.numbers')
local records = require('model.records')
local reopening = require('model.reopening')
local result_positions = require('model.result_positions')
local states = require('model.states')
local task_options = require('model.task_options')
local texts = require('model.texts')
local tickets = require('rq.tickets')
local walks = require('model.walks')

local update_checks = {}

update_checks.IS_RETRY = { pending = true, ready = true, retried = true }

---@param task Task
---@param args table
---@return Task|false|nil # the main task that it is to move under; false to leave its group; nil to stay
function update_checks.new_parent(task, args)
  if not args.group then return nil end
  local main = args.group ~= '' and records.group(args.group)
  if main and main.id == task.root or not main and task.parent == '' then return nil end
  return main
end

---A container's own state does not tell, since a cancelled one may hold finished work.
---@param task Task
---@param edit {id: string, change: string}
function update_checks.require_unstarted(task, edit)
  -- What comes after a skipped task may have started.
  if not states.has_started[task.state] and task.state ~= 'skipped' then
    walks.each('children', task.id, update_checks.require_unstarted, edit)
    return
  end
  local subject = records.get(edit.id)
  local started = task == subject and 'it' or message_names.of(task)
  call.refuse(
    'conflict',
    string.format(
      "%s has started (%s is %s), so it can't %s. Reset it first.",
      message_names.of(subject),
      started,
      task.state,
      edit.change
    )
  )
end

---A reference always keeps its dependency, and one from a document makes none by itself.
---@param task Task
---@param args table
local function honour_references(task, args)
  for _, unlisted in ipairs(args.unlisted or {}) do
    if not next(id_lists.among('dependencies', task.id, { unlisted[1] })) then call.refuse('invalid', unlisted[2]) end
  end
  if not args.dependencies or args.keep or args.texts.sources ~= nil then return end
  local sources, given = texts.sources(task), {}
  local current = id_lists.among('dependencies', task.id, sources)
  for _, id in ipairs(args.dependencies) do
    given[id] = true
  end
  for _, id in ipairs(sources) do
    if current[id] and not given[id] then
      args.dependencies[#args.dependencies + 1], given[id] = id, true
    end
  end
end

---@param task Task
---@param ids string[]
---@return boolean has_new
local function check_dependencies(task, ids)
  local current, has_new = id_lists.among('dependencies', task.id, ids), false
  for _, id in ipairs(ids) do
    cycles.forbid_finish(records.get_ordinary(id))
    has_new = has_new or not current[id]
  end
  if has_new then update_checks.require_unstarted(task, { id = task.id, change = 'take a new dependency' }) end
  return has_new
end

---@param task Task
---@param parent Task|false
---@param args table
local function check_move(task, parent, args)
  if task.counts or task.extra.group then
    call.refuse('conflict', message_names.of(task) .. " has subtasks, so it can't move to another group.")
  end
  needed_results.check_move(task)
  result_positions.check(task)
  cycles.suppose_moved(task, parent and parent.id or '')
  reopening.check_leaving(task, task.parent ~= '' and containers.size(records.get(task.parent)) == 1)
  if not parent then return end
  reopening.check(parent)
  containers.require_open(parent, 1)
  if not parent.counts then gate.require_claim(parent, nil) end
  if parent.waits > 0 then
    update_checks.require_unstarted(task, { id = task.id, change = 'join a group that is blocked' })
  end
  cycles.forbid('s' .. parent.id)
  if args.keep or not args.dependencies then walks.each('dependencies', task.id, cycles.forbid_finish) end
end

---@param task Task
---@param args table
---@param name 'run_when'|'allow_failure'|'check'
---@return boolean
function update_checks.is_edited(task, args, name)
  return args.more ~= nil and args.more[name] ~= nil and (args.more[name] or nil) ~= task.extra[name]
end

---Refuses if the edit would pull anything from under work that has started.
---@param task Task
---@param args table
---@param is_moving boolean
local function check_reopening(task, args, is_moving)
  local method, is_completed = args.texts and args.texts.method, task.state == 'completed'
  local is_doubted = args.verdict and args.verdict ~= 'verified' or method and method ~= hashes.get('method', task.id)
  is_doubted = is_doubted or args.more and args.more.verifier and not task.extra.verify
  if update_checks.IS_RETRY[args.state] and (states.has_ended[task.state] or task.counts) then
    cancel_and_retry.check_retry(task)
  elseif is_completed and (args.state == 'reopened' or is_doubted) then
    reopening.check(task)
  elseif args.state == 'skipped' then
    reopening.check_skipped(task)
  end
  if update_checks.is_edited(task, args, 'run_when') then
    update_checks.require_unstarted(task, { id = task.id, change = 'change its runWhen' })
  end
  if args.dependencies or is_moving or update_checks.is_edited(task, args, 'run_when') then
    reopening.check_freed(task)
  end
  if update_checks.is_edited(task, args, 'allow_failure') and task.extra.fate == 'excused' then
    reopening.check(task)
  elseif update_checks.is_edited(task, args, 'allow_failure') or update_checks.is_edited(task, args, 'check') then
    reopening.check_passed(task)
  end
end

---@param task Task
---@param sources Value as they are stored
---@return string # the same, whether a target is given by id or by distance
local function spell_sources(task, sources)
  local listed = cjson.decode(sources or '[]')
  for _, source in ipairs(listed) do
    if type(source[1]) == 'number' then source[1] = numbers.text(task.id + source[1]) end
  end
  return cjson.encode(listed)
end

---The result of a running attempt would be shown beside params that it never had.
---@param task Task
---@param given table<string, Value>
local function require_same_params(task, given)
  local is_same = (given.params or '{}') == (hashes.get('params', task.id) or '{}')
    and spell_sources(task, given.sources) == spell_sources(task, hashes.get('sources', task.id))
  if is_same then return end
  call.refuse(
    'conflict',
    message_names.of(task) .. " is running, so its params can't change. Cancel it, edit it, and then retry it."
  )
end

---@type Phase
function update_checks.check(args, outcome)
  local task = records.get_ordinary(args.id)
  outcome.id = args.id
  if args.token then gate.require_claim(task, args.token) end
  if args.handler and args.handler ~= task.handler and (task.state == 'running' or task.counts) then
    call.refuse('conflict', message_names.of(task) .. " is running or has subtasks, so its handler can't change.")
  end
  if tickets.IS_RUNNING[task.ticket] and args.texts and args.texts.params ~= nil then
    require_same_params(task, args.texts)
  end
  if task.counts and args.more and args.more.not_before then
    call.refuse('conflict', message_names.of(task) .. ' has subtasks. Set notBefore on those.')
  end
  honour_references(task, args)
  local parent = update_checks.new_parent(task, args)
  guards.check_update(task, args, parent ~= nil)
  task_options.check_edit(task, args, parent ~= false and (parent ~= nil or task.parent ~= ''))
  args.may_make_cycle = args.dependencies and check_dependencies(task, args.dependencies) or parent and true
  if parent ~= nil then check_move(task, parent, args) end
  check_reopening(task, args, parent ~= nil)
end

---@type Phase
function update_checks.search_for_cycle(args)
  if args.may_make_cycle then cycles.search('s' .. args.id, message_names.of(records.get(args.id))) end
end

return update_checks

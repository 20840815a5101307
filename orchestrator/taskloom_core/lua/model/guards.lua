-- Keeps agents from getting past what only a person, a signal or a check may decide. A person is any caller but one
-- that came over MCP, or over HTTP with a bearer token.
local call = require('runtime.call')
local hashes = require('runtime.hashes')
local message_names = require('model.message_names')
local walks = require('model.walks')

local guards = {}

local IS_AGENT = { mcp = true, http = true }

---@param args table
---@return boolean
function guards.is_agent(args) return IS_AGENT[args.via] == true end

---@param task Task
---@return string? # what it waits for, if an agent can't give that
local function gatekeeper(task)
  local extra = task.extra
  if task.state == 'completed' or task.state == 'skipped' then return nil end
  return extra.assignee == 'human' and not task.counts and 'is for a person'
    or extra.signal and 'waits for the signal "' .. extra.signal .. '"'
    or extra.verifier and "needs a person's verdict"
    or nil
end

---@param task Task
---@param why string
---@param deed string
local function refuse(task, why, deed)
  local way_out = 'A person can, with the taskloom command or on the board.'
  call.refuse('conflict', string.format("%s %s, so an agent can't %s. %s", message_names.of(task), why, deed, way_out))
end

---Refuses if the task, or any in it, is guarded.
---@param task Task
---@param deed string
function guards.check_within(task, deed)
  local why = gatekeeper(task)
  if why then refuse(task, why, deed) end
  if task.state ~= 'completed' then walks.each('children', task.id, guards.check_within, deed) end
end

---Refuses if the task's own work is not an agent's to do.
---@param task Task
---@param deed string
function guards.check_work(task, deed)
  local why = gatekeeper(task)
  if why and (task.extra.assignee == 'human' or task.extra.signal) then refuse(task, why, deed) end
end

local IS_WORK = { running = 'start it', completed = 'complete it', failed = 'fail it' }
local GUARDING = { assignee = 'assignee', verifier = 'verifier', signal = 'waitFor', signal_timeout = 'waitFor' }

---@param task Task
---@param args table those of `update`
local function check_options(task, args)
  local extra, more, given, why = task.extra, args.more or {}, args.texts or {}, gatekeeper(task)
  for setting, field in pairs(GUARDING) do
    local is_guarding = extra[setting] and (setting ~= 'assignee' or extra.assignee == 'human')
    if is_guarding and more[setting] ~= nil and more[setting] ~= extra[setting] then
      refuse(task, why or 'is guarded', 'change its ' .. field)
    end
  end
  if extra.verifier and given.method == false then refuse(task, why or 'is guarded', 'clear its verificationMethod') end
  local has_begun = task.attempts > 0
    or extra.resets
    or task.counts and task.standing ~= 'pending' and task.standing ~= 'ready'
  if extra.check and has_begun and given.check ~= nil and given.check ~= hashes.get('check', task.id) then
    refuse(task, 'has been worked on', 'change its check')
  end
  -- Each of these would let what follows go on without it.
  if more.allow_failure and not extra.allow_failure then guards.check_within(task, 'allow its failure') end
  if more.run_when and more.run_when ~= extra.run_when then guards.check_within(task, 'change its runWhen') end
end

---@param task Task
---@param args table those of `update`
---@param is_moving boolean to another group
function guards.check_update(task, args, is_moving)
  if not guards.is_agent(args) then return end
  check_options(task, args)
  local is_verdict = args.verdict and args.verdict ~= 'pending' or args.state == 'failed' and task.state == 'verifying'
  if is_verdict and (task.extra.verifier or args.more and args.more.verifier) then
    refuse(task, "needs a person's verdict", 'give it')
  end
  if IS_WORK[args.state] then guards.check_work(task, IS_WORK[args.state]) end
  if args.state == 'skipped' then guards.check_within(task, 'skip it') end
  if is_moving and task.parent ~= '' then guards.check_within(task, 'move it') end
end

return guards

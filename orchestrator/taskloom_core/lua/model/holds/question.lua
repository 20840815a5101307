-- Holds a task while a question that it has asked a person is open. A question is a task for a person, in no group.
local attempts = require('model.attempts')
local call = require('runtime.call')
local continuations = require('runtime.continuations')
local feedback = require('model.feedback')
local gate = require('model.gate')
local hashes = require('runtime.hashes')
local message_names = require('model.message_names')
local own_tasks = require('model.own_tasks')
local records = require('model.records')
local states = require('model.states')
local task_views = require('reads.task_views')

local question = { operations = {} }

local MOST_ANSWER_BYTES = 10000

---@param asker Task
---@param change 1|-1
function question.count(asker, change)
  local extra = asker.extra
  local open = (extra.questions or 0) + change
  extra.questions = open > 0 and open or nil
  records.announce(asker)
  if asker.state == 'running' and extra.lease then
    attempts.lease(asker, extra.lease, extra.user, extra.client)
  elseif states.is_offered[asker.state] or asker.state == 'pending' and (extra.held_by or 'question') == 'question' then
    gate.reconsider(asker)
  end
end

---@param task Task one that has ended
---@param result Value
---@return string
local function answer_of(task, result)
  if task.state ~= 'completed' then return 'There is no answer: the question was ' .. task.state .. '.' end
  local text = result and string.sub(result, 1, 1) == '"' and cjson.decode(result) or result or 'Done.'
  return message_names.cut(text, MOST_ANSWER_BYTES)
end

---@param task Task a question that has ended or is being deleted
---@param by string
local function pass_on_answer(task, by)
  local text = answer_of(task, hashes.get('result', task.id))
  local entry = { kind = 'answer', by = by, question = hashes.get('title', task.id) or nil, text = text }
  continuations.at_close('act', question.tell_asker, task.extra.asked_by, entry)
  task.extra.asked_by = nil
  records.touch(task)
end

---@param id string
---@param entry table
function question.tell_asker(id, entry)
  local asker = records.find(id)
  if not asker then return end
  feedback.add(asker, entry)
  question.count(asker, -1)
end

---@param id string
---@param by string
function question.conclude(id, by)
  local task = records.find(id)
  if task and task.extra.asked_by and states.has_ended[task.state] then pass_on_answer(task, by) end
end

---@type Hold
question.hold = {
  name = 'question',
  rank = 20,
  option = 'questions',
  place = function() return 'pending' end,
  explain = function() return 'a question that it asked is still open. `taskloom inbox` shows it to a person.' end,
}

---@type Follower
question.follower = {
  options = { 'asked_by' },
  after = function(task, event, _, actor)
    if event == 'fate' then return end
    if task.state == 'deleted' then pass_on_answer(task, actor.name) end
    if states.has_ended[task.state] then continuations.at_close('act', question.conclude, task.id, actor.name) end
  end,
}

---@param asker Task
---@param token? string
local function require_able_to_ask(asker, token)
  -- A command asks through a gateway of its own, and has no token.
  if token or asker.handler == '' then gate.require_claim(asker, token) end
  local is_over = states.has_ended[asker.state] or states.has_result[asker.state] or asker.extra.held_by == 'check'
  if asker.counts or asker.extra.signal or is_over then
    local why = asker.counts and 'has subtasks, so ask about one of those'
      or is_over and 'has no work left to do'
      or 'only waits for a signal'
    call.refuse('conflict', message_names.of(asker) .. " can't wait for an answer: it " .. why .. '.')
  end
end

---In: texts, and any of id (the task that is to wait for the answer) and token. Out: the question.
---@type Operation
question.operations.ask = {
  phases = {
    function(args, outcome)
      local asker = args.id and records.get_ordinary(args.id)
      if asker then require_able_to_ask(asker, args.token) end
      local settings = { assignee = 'human', is_question = true, asked_by = args.id }
      outcome.id = own_tasks.create(args.texts, asker and asker.priority or 2, '', settings).id
      if asker then question.count(asker, 1) end
    end,
  },
  reply = task_views.change,
}

return question

-- The moves that a caller asks for by name: a state or a verdict.
local moves = {}

function steps.visitors.cancel(task)
  if task.state == 'completed' or task.state == 'cancelled' then return end
  attempts.revoke(task, 'cancelled')
  if task.more.counts then
    task.more.cancelled = true
    steps.report('cancelled', task.id)
    states.recount(task)
    steps.each('children', task.id, 'cancel')
  elseif task.state == 'failed' then
    tickets.set(task, '')
  else
    states.transition(task, 'cancelled')
    steps.report('cancelled', task.id)
  end
end

local function refuse_container(task, why)
  call.refuse('conflict', records.label(task) .. ' is a container, whose state follows its subtasks. ' .. why)
end

local function judge(task, verdict, notes, user)
  if verdict == 'failed' then attempts.reject(task, notes, user) else task.more.verdict = verdict end
  records.announce(task)
  if task.more.counts then return states.recount(task) end
  states.transition(task, verdict == 'failed' and 'failed' or 'completed')
end

-- Brings a finished task in line with its verification method, after that or its verdict has changed.
function moves.reconsider(task)
  if task.more.counts then return states.recount(task) end
  if task.state == 'completed' and task.more.verify and not task.more.verdict then
    attempts.archive(task)
    states.transition(task, 'verifying')
  elseif task.state == 'verifying' and not task.more.verify then
    states.transition(task, 'completed')
  end
end

function moves.verdict(task, verdict, notes, user)
  if not task.more.verify then
    call.refuse('conflict', records.label(task) .. ' has no verification method, so it takes no verdict. Set one first.')
  end
  if verdict == task.more.verdict then return end
  if task.state == 'completed' then
    task.more.verdict = nil
    records.announce(task)
    moves.reconsider(task)
  elseif task.state ~= 'verifying' and verdict ~= 'pending' then
    call.refuse('conflict', records.label(task) .. ' is ' .. task.state .. ', and a verdict is for finished work. '
      .. (task.state == 'failed' and 'Retry it first.' or 'Complete it first.'))
  end
  if verdict ~= 'pending' then judge(task, verdict, notes, user) end
end

local to = {}

function to.running(task, args)
  if task.more.counts then refuse_container(task, 'Start one of those.') end
  if task.state == 'running' and args.token then return end
  if args.token then attempts.refuse_stale(task) end -- a worker's lapsed token starts nothing
  if task.state == 'running' then
    call.refuse('conflict', records.label(task) .. ' is already running for ' .. task.holder .. '. Take another task.')
  end
  if task.state == 'pending' then causes.require_unblocked(task, 'start') end
  states.require(task, 'running')
  attempts.start(task, args.user, '')
end

local function adopt(task, args, state, verb)
  attempts.require_token(task, args.token)
  if task.state == 'pending' then causes.require_unblocked(task, verb) end
  if not args.token then states.require(task, state) end
  attempts.adopt(task, args.user, args.token)
end

function to.completed(task, args)
  if task.state == 'completed' and not args.result then return end
  if task.state == 'verifying' then
    call.refuse('conflict', records.label(task) .. ' is done and awaits a verdict. Verify it to complete it.')
  elseif not task.more.counts then
    adopt(task, args, 'completed', 'be completed')
    return attempts.complete(task, args.result)
  end
  causes.require_unblocked(task, 'be completed')
  local counts = task.more.counts
  if family.size(task) > counts.completed + counts.cancelled or task.state == 'cancelled' or task.state == 'failed' or args.result then
    local open, cut = causes.open_children(task, 5)
    refuse_container(task, #open > 0 and 'It waits for ' .. causes.listed(open, cut) .. '.' or 'It is ' .. task.state .. '.')
  end
  task.more.closed, task.more.reopened = true, nil
  records.touch(task)
  states.recount(task)
end

function to.failed(task, args)
  if task.state == 'verifying' then return judge(task, 'failed', args.error, args.user) end
  if task.more.counts then refuse_container(task, 'Fail one of those, or cancel it.') end
  adopt(task, args, 'failed', 'fail')
  if args.result then tables.set('result', task.id, args.result) end
  attempts.fail(task, args.error or 'No reason was given.', nil, false)
end

function to.cancelled(task)
  if task.state ~= 'cancelled' and (task.state == 'completed' or not task.more.counts) then states.require(task, 'cancelled') end
  steps.visitors.cancel(task)
end

function to.pending(task, args)
  local state = task.state
  if state == 'verifying' then states.require(task, args.state) end
  if task.more.counts then
    if state ~= 'completed' then return steps.visitors.retry(task) end
    -- Open until it gains a subtask or is completed by hand. Otherwise it would complete again at once.
    task.more.reopened, task.more.closed = true, nil
    records.touch(task)
    states.recount(task)
  elseif state == 'running' then
    attempts.require_token(task, args.token)
    attempts.release(task, 'released')
  elseif state == 'failed' or state == 'cancelled' or state == 'completed' then
    resets.retry(task)
  end
end

function to.ready(task, args)
  if task.state == 'scheduled' then return states.transition(task, 'ready') end
  if task.state == 'pending' then causes.require_unblocked(task, 'be ready') end
  to.pending(task, args)
end

-- The narrower forms of `pending`. Reopening leaves an open task as it is.
function to.reopened(task, args)
  if task.state == 'completed' then to.pending(task, args) end
end

function to.retried(task, args)
  local state = task.state
  if state == 'failed' or state == 'cancelled' or task.more.counts and (state == 'running' or state == 'pending') then
    return to.pending(task, args)
  elseif state ~= 'scheduled' then
    call.refuse('conflict', records.label(task) .. ' is ' .. state .. ', so there is nothing to retry. Reset it to start it again.')
  end
  states.transition(task, 'ready')
end

function moves.state(task, args)
  to[args.state](task, args)
end

return moves

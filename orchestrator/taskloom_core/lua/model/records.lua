-- A task's record: everything that the engine decides by, and none of the user's text.
--
--   root, parent   ids. A task with no parent has parent '' and is its own root.
--   waits          unfinished dependencies, plus one while the parent waits
--   priority       1 (high) to 3 (low)
--   serial, ticket the number of the task's latest ticket, and that ticket's status or ''
--   changed        when the state last changed. All times are milliseconds.
--   holder, started, token   the current attempt; after a plain success, the last one
--   due            when a scheduled task is ready, or an agent's lease lapses; else 0
--   more           what most tasks lack: counts (a container's children, by standing), depth, group,
--                  last_order, outside, not_before, timeout, max_attempts, once, failures, losses,
--                  numbered, resets, lease, graced, user, lapsed, verify, verdict, cancelled,
--                  closed, reopened, expanded, sources, erred, history, notes, note_bytes, missed, due_at,
--                  client, checkout, aside, delays, alone, stopping
--   directory      the id of the directory in which that attempt runs, or '', which is not stored
local records = {}

-- The user's text, one hash for each. The engine stores it and hands it back unread.
records.TEXTS = {
  'title', 'description', 'tags', 'due_date', 'params', 'sources', 'tools', 'method', 'verdict_notes',
  'result', 'error', 'progress', 'links',
}

local encode, decode = cjson.encode, cjson.decode
-- Where `task.stored`, the record as it was read, has the fields that indexes are made from.
records.AT = { state = 1, root = 2, priority = 6, handler = 7, serial = 9, ticket = 10, token = 15, due = 16 }

local loaded, changed

function records.open()
  loaded, changed = {}, {}
end

local LEAF_STANDING = {
  pending = 'pending', running = 'running', verifying = 'running',
  completed = 'completed', failed = 'failed', cancelled = 'cancelled',
}

function records.children_done(task)
  local counts = task.more.counts
  return counts.running + counts.pending == 0 and counts.ready + counts.paused + counts.failed == 0
    and (counts.completed > 0 or task.more.closed) and not task.more.reopened
end

-- What a task means to its container. `ready` can move and has not started, `running` can move and
-- has started, and `paused` has started and waits for something outside itself.
function records.standing(task)
  local more = task.more
  local counts = more.counts
  if not counts then
    return LEAF_STANDING[task.state] or (task.attempts > 0 and 'running' or 'ready')
  elseif more.cancelled then
    return 'cancelled'
  elseif counts.running > 0 then
    return 'running'
  elseif records.children_done(task) then
    if not more.verify or more.verdict == 'verified' then return 'completed' end
    return more.verdict == 'failed' and 'failed' or 'running'
  end
  local started = counts.running + counts.paused + counts.failed + counts.completed + task.attempts > 0
  if counts.ready + counts.running > 0 then return started and 'running' or 'ready' end
  if counts.failed > 0 then return 'failed' end
  if counts.pending + counts.paused + counts.completed == 0 and counts.cancelled > 0 and not more.reopened then return 'cancelled' end
  return started and 'paused' or 'pending'
end

function records.find(id)
  local task = loaded[id]
  if task == nil then
    local text = tables.get('tasks', id)
    task = false
    if text then
      local row = decode(text)
      task = {
        id = id, stored = row, state = row[1], root = row[2], parent = row[3], order = row[4], waits = row[5],
        priority = row[6], handler = row[7], attempts = row[8], serial = row[9], ticket = row[10],
        created = row[11], changed = row[11] + row[12], holder = row[13], started = row[11] + row[14],
        token = row[15], due = row[16], more = row[17], directory = row[18] or '',
      }
      task.lane, task.standing = lanes.of(task), records.standing(task)
      call.spent = call.spent + 0.6
    end
    loaded[id] = task
  end
  return task and task.state ~= 'deleted' and task
end

function records.get(id)
  return records.find(id) or call.refuse('not_found', 'There is no task t' .. id .. ' in this workspace.')
end

function records.group(name)
  local id = tables.get('groups', name) or string.match(name, '^t?(%d+)$')
  local main = id and records.find(id)
  if not main or not main.more.group then
    call.refuse('not_found', 'There is no group "' .. name .. '" in this workspace.')
  end
  return main
end

function records.parent(task)
  return task.parent ~= '' and records.find(task.parent)
end

function records.touch(task)
  if not task.touched then
    task.touched = true
    changed[#changed + 1] = task
    call.spent = call.spent + 1.4
  end
end

-- Marks a change that people can see although the state stays the same.
function records.announce(task)
  task.announced = true
  records.touch(task)
end

function records.create(id, priority, handler, more)
  local now = call.now
  local task = {
    id = id, state = 'pending', root = id, parent = '', order = 0, waits = 0, priority = priority,
    handler = handler, attempts = 0, serial = 0, ticket = '', created = now, changed = now, holder = '',
    started = now, token = '', due = 0, more = more, directory = '', standing = 'pending',
  }
  loaded[id] = task
  records.touch(task)
  return task
end

function records.encode(task)
  local created, holder, more, digits = task.created, task.holder, task.more, call.digits
  return '["' .. task.state .. '","' .. task.root .. '","' .. task.parent .. '",' .. digits(task.order) .. ','
    .. digits(task.waits) .. ',' .. digits(task.priority) .. ',"' .. task.handler .. '",' .. digits(task.attempts) .. ','
    .. digits(task.serial) .. ',"' .. task.ticket .. '",' .. (created == call.now and call.clock or digits(created)) .. ','
    .. digits(task.changed - created) .. ',' .. (holder == '' and '""' or encode(holder)) .. ','
    .. digits(task.started - created) .. ',"' .. task.token .. '",' .. digits(task.due) .. ','
    .. (next(more) and encode(more) or '{}') .. (task.directory == '' and ']' or ',"' .. task.directory .. '"]')
end

function records.changed()
  return changed
end

-- The start of a text's first line, cut between UTF-8 characters.
function records.brief(text, bytes)
  local line = string.match(string.sub(text, 1, bytes + 1), '^[^\n]*')
  if #line <= bytes then return line end
  return string.gsub(line, '[%z\1-\127\192-\255][\128-\191]*$', '') .. '...'
end

function records.label(task)
  return 't' .. task.id .. ' "' .. records.brief(tables.get('title', task.id) or '', 80) .. '"'
end

return records

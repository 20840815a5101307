-- Private spaces: a user's list or focus stack. They hold plain tasks, and which is under which is only text.
--
-- A caller reads the whole space, decides, and sends every change at once with the version that it read.

local CHANGES_A_STEP = 50
local ITEMS_A_PAGE = 300

-- In: after. Out: version, last_id, focus, foci, a page of items, and `after` if there may be more.
function views.reads.outline(args)
  local members, items = lanes.range({ lanes.AGENT[1], lanes.AGENT[2], lanes.AGENT[3], 'running', 'completed', 'cancelled' },
    nil, ITEMS_A_PAGE, args.after), {}
  local ids = lanes.ids(members)
  local reply = {
    version = tables.counter('version'), last_id = tables.counter('last_id'), focus = tables.get('meta', 'focus') or nil,
    foci = tables.get('meta', 'foci') or nil, items = items, after = members[ITEMS_A_PAGE],
  }
  for _, name in ipairs({ 'tasks', 'title', 'outline', 'tags' }) do
    tables.preload(name, ids)
  end
  for i, id in ipairs(ids) do
    if i > 1 and call.spent > call.budget + 2000 then
      reply.after = members[i - 1]
      break
    end
    local task = records.find(id)
    items[i] = { id, task.state, task.priority, task.created, task.changed, tables.get('title', id),
      tables.get('description', id), tables.get('tags', id), tables.get('outline', id) }
  end
  return reply
end

local function change(edit, user)
  if edit.row then plans.add_row(edit.row, { user = user }, 0) end
  local task = records.find(edit.id)
  if edit.delete then return steps.visitors.erase(task) end
  if edit.texts then
    texts.unindex_tags(task)
    texts.set(task, edit.texts)
    texts.index_tags(task)
    task.priority = edit.priority
    records.announce(task)
  end
  if edit.state then -- by way of ready, from which every state can be reached
    moves.state(task, { state = 'pending', user = user })
    moves.state(task, { state = edit.state, user = user })
  end
end

function steps.actions.revise(number)
  local field = 'edits:' .. number
  for _, edit in ipairs(cjson.decode(tables.get('scratch', field))) do
    change(edit, steps.operation.args.user)
  end
  tables.set('scratch', field, false)
end

-- In: version, last_id, focus, foci, user, and edits: {id, and row, delete, or texts, priority and state}.
-- Out: stale, if the space has changed since that version.
steps.operations.revise = {
  phases = { function(args, outcome)
    outcome.stale = args.version ~= tables.counter('version')
    if outcome.stale then return end
    tables.set('meta', 'version', call.digits(args.version + 1))
    tables.set('meta', 'last_id', call.digits(args.last_id))
    tables.set('meta', 'focus', args.focus or false)
    tables.set('meta', 'foci', args.foci or false)
    call.batch('SADD', call.workspace_prefix .. 'spaces', call.space)
    events.announce(call.space)
    steps.operation.changed = true
    for first = 1, #args.edits, CHANGES_A_STEP do
      tables.set('scratch', 'edits:' .. first, cjson.encode({ unpack(args.edits, first, math.min(#args.edits, first + CHANGES_A_STEP - 1)) }))
      steps.push('revise', first)
    end
    args.edits = nil
  end },
}

-- Pages of tasks.
local queries = {}

local function lanes_for(states)
  local names = {}
  for _, state in ipairs(states or lanes.STATES) do
    for _, lane in ipairs(lanes.OF_STATE[state]) do
      names[#names + 1] = lane
    end
  end
  return names
end

local function matches(task, args)
  local has = {}
  for _, tag in ipairs(texts.tags(task.id)) do
    has[tag] = true
  end
  for _, tag in ipairs(args.tags) do
    if not has[tag] then return false end
  end
  for _, state in ipairs(args.states or lanes.STATES) do
    if state == task.state then return true end
  end
  return false
end

-- In: limit, and any of states or lanes, tags, after, descending, blocked, cards, descriptions, edges, places,
-- and without (a place to leave out).
-- Out: rows, and `after` if there may be more.
function queries.page(args, root)
  local names = args.tags and { 'tag:' .. args.tags[1] } or args.lanes or lanes_for(args.states)
  local members, found_in = lanes.range(names, root, args.limit + 2, args.after, args.descending)
  for i = #members, 1, -1 do
    if members[i] == args.without then table.remove(members, i) end
  end
  local ids, rows = lanes.ids(members), {}
  tables.preload('title', ids)
  if args.cards or args.tags then tables.preload('tasks', ids) end
  for i, id in ipairs(ids) do
    if i > args.limit or i > 1 and call.spent > call.budget + 1000 then return { rows = rows, after = members[i - 1] } end
    if (not args.tags or matches(records.find(id), args)) and not (args.blocked and records.find(id).waits == 0) then
      local row = args.cards and views.card(records.find(id)) or args.tags and views.row(records.find(id))
        or { id = id, title = tables.get('title', id), state = string.match(found_in[members[i]], '^%a+') }
      if args.descriptions then row.description = tables.get('description', id) or nil end
      if args.places then row.place = members[i] end
      if args.edges then row.dependencies = lists.text('dependencies', id) end
      rows[#rows + 1] = row
    end
  end
  return { rows = rows }
end

local function root_of(args)
  return args.group and records.group(args.group).id
end

function views.reads.list(args)
  return queries.page(args, root_of(args))
end

-- Ready tasks by priority and then order. Its `after` starts with the priority.
function views.reads.ready(args)
  local root, rows = root_of(args), {}
  local first, after = string.match(args.after or '1', '^(%d)(.*)')
  for priority = tonumber(first), 3 do
    local page = queries.page({
      lanes = { lanes.AGENT[priority], lanes.WORKER[priority] }, cards = true,
      limit = args.limit - #rows, after = after ~= '' and after or nil,
    }, root)
    for _, row in ipairs(page.rows) do
      rows[#rows + 1] = row
    end
    if page.after then return { rows = rows, after = priority .. page.after } end
    if #rows == args.limit and priority < 3 then
      local later = { unpack(lanes.OF_STATE.ready, 2 * priority + 1) }
      return { rows = rows, after = #lanes.range(later, root, 1) > 0 and call.digits(priority + 1) or nil }
    end
    after = ''
  end
  return { rows = rows }
end

-- In: after, or an id. Out: agents' claims among a page of running tasks, as {id, token, user, agent, client}.
function views.reads.held(args)
  local members, found = args.id and {} or lanes.range({ 'running' }, nil, 500, args.after), {}
  for _, id in ipairs(args.id and { args.id } or lanes.ids(members)) do
    local task = records.get(id)
    if task.more.lease then found[#found + 1] = { id, task.token, task.more.user, task.holder, task.more.client or '' } end
  end
  return { claims = found, after = members[500] }
end

-- In: ids. Out: the cards of those that exist.
function views.reads.cards(args)
  local cards = {}
  for _, id in ipairs(args.ids) do
    local task = records.find(id)
    if task then cards[#cards + 1] = views.card(task) end
  end
  return cards
end

-- In: limit. Out: unfinished tasks that are past their due date, the longest overdue first.
function views.reads.overdue(args)
  local ids = redis.call('ZRANGEBYSCORE', call.prefix .. 'due', '-inf', call.clock, 'LIMIT', 0, args.limit)
  return { rows = views.map(views.map(ids, records.find), views.card) }
end

-- As `memories`, with each one's content ended at the first whole character past `most` bytes.
function views.reads.memory_beginnings(args)
  local found = views.reads.memories(args)
  for _, memory in ipairs(found) do
    if memory then memory.content = string.sub(memory.content, 1, views.boundary(memory.content, args.most + 1)) end
  end
  return found
end

-- In: reads, as {name, args}. Out: each one's reply, all from the same moment.
function views.reads.several(args)
  return views.map(args.reads, function(read) return views.reads[read[1]](read[2]) end)
end

function views.reads.latest_event()
  return { id = events.latest() }
end

-- In: limit. Out: the tasks that changed last, newest first.
function views.reads.recent(args)
  local rows, seen = {}, {}
  for _, entry in ipairs(redis.call('XREVRANGE', call.prefix .. 'events', '+', '-', 'COUNT', 5 * args.limit)) do
    for id in string.gmatch(entry[2][2], '(%d+):') do
      if #rows == args.limit or call.spent > call.budget + 500 then return rows end
      local task = not seen[id] and records.find(id)
      if task then rows[#rows + 1] = views.card(task) end
      seen[id] = true
    end
  end
  return rows
end

return queries

-- Pages of tasks.
local budget = require('runtime.budget')
local call = require('runtime.call')
local direct = require('runtime.direct')
local hashes = require('runtime.hashes')
local id_lists = require('runtime.id_lists')
local keys = require('runtime.keys')
local records = require('model.records')
local state_index = require('model.state_index')
local states = require('model.states')
local task_views = require('reads.task_views')
local texts = require('model.texts')

local lists = { reads = {} }

local HELD_A_PAGE = 500

---@param wanted? State[]
---@return string[]
local function lanes_for(wanted)
  local lanes = {}
  for _, state in ipairs(wanted or states.NAMES) do
    for _, lane in ipairs(state_index.LANES_OF[state]) do
      lanes[#lanes + 1] = lane
    end
  end
  return lanes
end

---@param task Task
---@param args table
---@return boolean
local function has_tags_and_state(task, args)
  local has = {}
  for _, tag in ipairs(texts.tags(task.id)) do
    has[tag] = true
  end
  for _, tag in ipairs(args.tags) do
    if not has[tag] then return false end
  end
  return not args.states or states.set(unpack(args.states))[task.state] == true
end

---@param id string
---@param lane string
---@param args table
---@return table? row
local function row_of(id, lane, args)
  if args.tags and not has_tags_and_state(records.get(id), args) or args.blocked and records.get(id).waits == 0 then
    return nil
  end
  local row = args.cards and task_views.card(records.get(id))
    or args.tags and task_views.row(records.get(id))
    or { id = id, title = hashes.get('title', id), state = string.match(lane, '^%a+') }
  if args.descriptions then row.description = hashes.get('description', id) or nil end
  if args.edges then row.dependencies = id_lists.text('dependencies', id) end
  return row
end

---In: limit, and any of states or lanes, tags, after, descending, blocked, cards, descriptions, edges, places, and
---without (a place to leave out). Out: rows, and `after` if there may be more.
---@param args table
---@param root? string
---@return {rows: table[], after?: string}
function lists.page(args, root)
  local lanes = args.tags and { 'tag:' .. args.tags[1] } or args.lanes or lanes_for(args.states)
  local members, lane_of = state_index.range(lanes, root, args.limit + 2, args.after, args.descending)
  for i = #members, 1, -1 do
    if members[i] == args.without then table.remove(members, i) end
  end
  local ids, rows = state_index.ids(members), {}
  hashes.preload('title', ids)
  if args.cards or args.tags then hashes.preload('tasks', ids) end
  for i, id in ipairs(ids) do
    if i > args.limit or i > 1 and budget.is_spent(1000) then return { rows = rows, after = members[i - 1] } end
    local row = row_of(id, lane_of[members[i]], args)
    if row and args.places then row.place = members[i] end
    rows[#rows + 1] = row
  end
  return { rows = rows }
end

---@param args table
---@return string?
local function root_of(args) return args.group and records.group(args.group).id end

function lists.reads.list(args) return lists.page(args, root_of(args)) end

---Ready tasks by priority and then order. Its `after` starts with the priority.
function lists.reads.ready(args)
  local root, rows = root_of(args), {}
  local first, after = string.match(args.after or '1', '^(%d)(.*)')
  for priority = tonumber(first), 3 do
    local lanes = { state_index.AGENT[priority], state_index.WORKER[priority], state_index.ASSIGNED[priority] }
    local page = lists.page(
      { lanes = lanes, cards = true, limit = args.limit - #rows, after = after ~= '' and after or nil },
      root
    )
    for _, row in ipairs(page.rows) do
      rows[#rows + 1] = row
    end
    if page.after then return { rows = rows, after = priority .. page.after } end
    if #rows == args.limit and priority < 3 then
      local later = { unpack(state_index.LANES_OF.ready, 3 * priority + 1) }
      return { rows = rows, after = #state_index.range(later, root, 1) > 0 and tostring(priority + 1) or nil }
    end
    after = ''
  end
  return { rows = rows }
end

---In: after, or an id. Out: agents' claims among a page of running tasks, as {id, token, user, agent, client}.
function lists.reads.held(args)
  local members, found =
    args.id and {} or state_index.range({ 'running', 'running:asking' }, nil, HELD_A_PAGE, args.after), {}
  for _, id in ipairs(args.id and { args.id } or state_index.ids(members)) do
    local task = records.get(id)
    if task.extra.lease then
      found[#found + 1] = { id, task.token, task.extra.user, task.holder, task.extra.client or '' }
    end
  end
  return { claims = found, after = members[HELD_A_PAGE] }
end

---In: limit. Out: ids, of the tasks that are ready for a person and then of those that await a verdict; count.
function lists.reads.inbox(args)
  local ids, count, lanes = {}, state_index.count('verifying'), {}
  for priority = 1, 3 do
    lanes[priority] = state_index.lane_for('human', priority)
    count = count + direct.call('ZCARD', state_index.key(lanes[priority]))
  end
  lanes[4] = 'verifying'
  for _, lane in ipairs(lanes) do
    for _, id in
      ipairs(#ids < args.limit and state_index.ids((state_index.range({ lane }, nil, args.limit - #ids))) or {})
    do
      ids[#ids + 1] = id
    end
  end
  return { ids = ids, count = count }
end

---In: limit. Out: unfinished tasks that are past their due date, the longest overdue first.
function lists.reads.overdue(args)
  local ids = direct.call('ZRANGEBYSCORE', keys.named.due, '-inf', call.clock, 'LIMIT', 0, args.limit)
  return { rows = task_views.reads.cards({ ids = ids }) }
end

---In: limit. Out: the tasks that changed last, newest first.
function lists.reads.recent(args)
  local rows, seen = {}, {}
  for _, entry in ipairs(direct.call('XREVRANGE', keys.named.events, '+', '-', 'COUNT', 5 * args.limit)) do
    for id in string.gmatch(entry[2][2], '(%d+):') do
      if #rows == args.limit or budget.is_spent(500) then return rows end
      local task = not seen[id] and records.find(id)
      if task then rows[#rows + 1] = task_views.card(task) end
      seen[id] = true
    end
  end
  return rows
end

return lists

-- The part of an edit that changes a task's place in the graph: its dependencies, its runWhen and its group.
local attempts = require('model.attempts')
local checkouts = require('model.checkouts')
local containers = require('model.containers')
local continuations = require('runtime.continuations')
local dependencies = require('model.holds.dependencies')
local fates = require('model.fates')
local followers = require('model.followers')
local gate = require('model.gate')
local id_lists = require('runtime.id_lists')
local records = require('model.records')
local task_keys = require('model.task_keys')
local update_checks = require('ops.update_checks')
local walks = require('model.walks')

local update_edges = {}

---Takes a task off the dependents of those among a page of its old dependencies that it no longer has.
---@param id string
---@param page string
function update_edges.unlink(id, page)
  local kept = {}
  for _, other in ipairs(continuations.run.args.dependencies) do
    kept[other] = true
  end
  for _, other in ipairs(id_lists.split(page)) do
    if not kept[other] then id_lists.remove('dependents', other, id) end
  end
end

---@param dependency Task
function update_edges.note_fate(dependency)
  local counted, fate = continuations.run.args.fates, fates.told(dependency)
  if counted then counted[fate] = (counted[fate] or 0) + 1 end
end

---Counts dependencies by fate, for an edit after which they are counted afresh. There may be very many of them.
---@type Phase
function update_edges.count_fates(args)
  if args.dependencies and not args.keep then
    args.fates = {}
  elseif update_checks.is_edited(records.get(args.id), args, 'run_when') then
    args.fates = {}
    walks.each('dependencies', args.id, update_edges.note_fate)
  end
end

---@param task Task
---@param counted table<Fate, integer>
local function recount(task, counted)
  local extra, waits, dead = task.extra, fates.inherited(records.parent(task))
  extra.failed_dependencies, extra.needless_dependencies = nil, nil
  for fate, count in pairs(counted) do
    local more_waits, more_dead = fates.count_dependency(task, fate, count)
    waits, dead = waits + more_waits, dead + more_dead
  end
  dependencies.shift(task, waits - task.waits, dead - (extra.dead or 0))
end

---@param task Task
---@param args table
local function set_dependencies(task, args)
  local current = id_lists.among('dependencies', task.id, args.dependencies)
  if not args.keep then
    for number = 1, id_lists.page_count('dependencies', task.id) do
      continuations.push(update_edges.unlink, task.id, (id_lists.page('dependencies', task.id, number)))
    end
    id_lists.clear('dependencies', task.id)
  end
  for _, id in ipairs(args.dependencies) do
    if not (args.keep and current[id]) then update_edges.note_fate(records.get(id)) end
    if not current[id] then
      dependencies.link(task, records.get(id))
      if args.keep then dependencies.count(task, fates.told(records.get(id)), 1) end
    elseif not args.keep then
      id_lists.append('dependencies', task.id, id)
    end
  end
end

---@param task Task
function update_edges.mark_outside(task)
  task.extra.outside = true
  records.touch(task)
end

---@param task Task
---@param parent Task|false
---@return integer waits the change in what it inherits
---@return integer dead
local function move(task, parent)
  local checkout, waits, dead = checkouts.of(task), fates.inherited(parent)
  local old_waits, old_dead = fates.inherited(records.parent(task))
  local key = task_keys.remove(task)
  containers.detach(task)
  task.root, task.order, task.extra.outside = task.id, 0, true
  if parent then
    if not parent.counts then
      attempts.revoke(parent, 'expanded')
      containers.make_container(parent)
    end
    task.order = containers.take_orders(parent, 1)
    containers.attach(task, parent)
  end
  if checkout then checkouts.assign(task, checkout) end
  walks.each('dependents', task.id, update_edges.mark_outside)
  if key then task_keys.add(task, key) end
  return waits - old_waits, dead - old_dead
end

---@param task Task
---@param parent Task|false|nil as `update_checks.new_parent` gives it
---@param actor Actor
---@param args table
function update_edges.apply(task, parent, actor, args)
  local waits, dead, has_new_rule = 0, 0, update_checks.is_edited(task, args, 'run_when')
  if args.dependencies then set_dependencies(task, args) end
  if parent ~= nil then
    waits, dead = move(task, parent)
  end
  if has_new_rule then task.extra.run_when = args.more.run_when or nil end
  if args.fates then
    recount(task, args.fates)
  elseif parent ~= nil then
    dependencies.shift(task, waits, dead)
  end
  if has_new_rule then followers.tell(task, task.waits > 0 and 'block' or 'unblock', task.state, actor) end
  if parent ~= nil and task.extra.held_by == 'signal' then gate.reconsider(task) end
end

return update_edges

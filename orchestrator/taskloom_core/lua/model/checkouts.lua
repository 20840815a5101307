-- Keeps work in the checkout that submitted it.
--
-- A group's checkout is recorded once, on its main task. Only a task that came from another has one of its own. The
-- hash `checkouts` has each one's description as JSON: tree, repository, path, and the commands that it defines.
local hashes = require('runtime.hashes')
local records = require('model.records')

---@alias Checkout {id: string, description: string}

local checkouts = {}

---@param checkout? Checkout the caller's own
---@return string? id
function checkouts.register(checkout)
  if not checkout then return nil end
  if hashes.get('checkouts', checkout.id) ~= checkout.description then
    hashes.set('checkouts', checkout.id, checkout.description)
  end
  return checkout.id
end

---The same for a read, which stores nothing.
---@param checkout? Checkout
---@return string? id
function checkouts.suppose(checkout)
  if checkout then hashes.suppose('checkouts', checkout.id, checkout.description) end
  return checkout and checkout.id
end

---@param id string
---@return {tree: string, repository?: string, path: string, commands?: table<string, true>}
function checkouts.describe(id) return cjson.decode(hashes.get('checkouts', id) or '{}') end

---@param task Task
---@return string? id
function checkouts.of(task) return task.extra.checkout or records.get(task.root).extra.checkout end

---@param task Task
---@param id? string
function checkouts.assign(task, id)
  if task.extra.checkout then task.extra.checkout = nil end
  if id ~= checkouts.of(task) then task.extra.checkout = id end
end

---A handler's name as one checkout offers it.
---@param handler string
---@param id string
---@return string
function checkouts.qualify(handler, id) return handler .. '@' .. id end

---Whether a worker in one checkout may run a handler for another.
---@param owner? string
---@param handler string
---@param worker? string|false
---@return boolean
function checkouts.allows(owner, handler, worker)
  if not owner or owner == worker then return true end
  local own, other = checkouts.describe(owner), worker and checkouts.describe(worker)
  if
    other
    and own.tree ~= other.tree
    and (not own.repository or not other.repository or own.repository == other.repository)
  then
    return false
  end
  -- Another project in the workspace may serve it, but not in place of a handler that it has itself.
  return not (own.commands and own.commands[handler] or hashes.get('handlers', checkouts.qualify(handler, owner)))
end

---A record holds only a directory's id, since a path is long.
---@param directory? string[] its id and its path
---@return string id or ''
function checkouts.register_directory(directory)
  if not directory then return '' end
  if not hashes.get('directories', directory[1]) then hashes.set('directories', directory[1], directory[2]) end
  return directory[1]
end

return checkouts

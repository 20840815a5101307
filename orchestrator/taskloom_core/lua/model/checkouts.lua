-- Keeps work in the checkout that submitted it.
--
-- A group's checkout is recorded once, on its main task. Only a task that came from another has one of its own.
-- `checkouts` has each one's description as JSON: tree, repository, path, and the commands that its settings define.
local checkouts = {}

-- `checkout` is a caller's own, as {id, description}. Returns its id.
function checkouts.register(checkout)
  if not checkout then return nil end
  if tables.get('checkouts', checkout.id) ~= checkout.description then
    tables.set('checkouts', checkout.id, checkout.description)
  end
  return checkout.id
end

-- The same for a read, which stores nothing.
function checkouts.suppose(checkout)
  if checkout then tables.suppose('checkouts', checkout.id, checkout.description) end
  return checkout and checkout.id
end

function checkouts.describe(id)
  return cjson.decode(tables.get('checkouts', id) or '{}')
end

-- The id of the checkout that a task belongs to, if any.
function checkouts.of(task)
  return task.more.checkout or task.root ~= task.id and records.find(task.root).more.checkout or nil
end

function checkouts.assign(task, id)
  task.more.checkout = nil
  if id ~= checkouts.of(task) then task.more.checkout = id end
end

-- A handler's name as one checkout offers it.
function checkouts.qualify(handler, id)
  return handler .. '@' .. id
end

-- Whether a worker in the checkout `worker` may run a handler for the checkout `owner`. Either may be nil.
function checkouts.allows(owner, handler, worker)
  if not owner or owner == worker then return true end
  local own, other = checkouts.describe(owner), worker and checkouts.describe(worker)
  if other and own.tree ~= other.tree then
    if not own.repository or not other.repository or own.repository == other.repository then return false end
  end
  -- Another project in the workspace may serve it, but not in place of a handler that it has itself.
  return not (own.commands and own.commands[handler] or tables.get('handlers', checkouts.qualify(handler, owner)))
end

-- `directory` is {id, path}. A record holds only the id, since a path is long. Returns the id.
function checkouts.register_directory(directory)
  if not directory then return '' end
  if not tables.get('directories', directory[1]) then tables.set('directories', directory[1], directory[2]) end
  return directory[1]
end

return checkouts

-- The keys that plans give their subtasks. The sorted set `keys` has "ROOT KEY ID" for each, with a NUL between, so a
-- key that several tasks of one group have is seen to be ambiguous.
local call = require('runtime.call')
local direct = require('runtime.direct')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local records = require('model.records')
local writes = require('runtime.writes')

local task_keys = { reads = {} }

---@param task Task
---@param key string
function task_keys.add(task, key)
  writes.batch('ZADD', keys.named.keys, '0', task.root .. '\0' .. key .. '\0' .. task.id)
end

---@param task Task
---@return Value key
function task_keys.remove(task)
  local key = hashes.peek('key', task.id)
  if key then writes.batch('ZREM', keys.named.keys, task.root .. '\0' .. key .. '\0' .. task.id) end
  return key
end

---In: names, each {group, key}, where the group may be any of its tasks' numbers if `by_task` is set.
---Out: each one's task, or false.
function task_keys.reads.keys(args)
  local found = {}
  for i, name in ipairs(args.names) do
    local root = args.by_task and records.get(name[1]).root or hashes.get('groups', name[1]) or '0'
    local start = root .. '\0' .. name[2]
    local members =
      direct.call('ZRANGEBYLEX', keys.named.keys, '[' .. start .. '\0', '(' .. start .. '\1', 'LIMIT', 0, 2)
    if members[2] then
      local template = 'Several tasks of that group have the key "%s", such as t%s and t%s. Use an id.'
      call.refuse(
        'invalid',
        string.format(template, name[2], string.sub(members[1], #start + 2), string.sub(members[2], #start + 2))
      )
    end
    found[i] = members[1] and string.sub(members[1], #start + 2) or false
  end
  return found
end

return task_keys

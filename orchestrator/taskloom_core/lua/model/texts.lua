-- Writes the user's text beside a task: its fields, its tag index and its notes.
local texts = {}

function texts.tags(id)
  local tags = tables.get('tags', id)
  return tags and cjson.decode(tags) or {}
end

function texts.index_tags(task)
  for _, tag in ipairs(texts.tags(task.id)) do
    call.batch('ZADD', lanes.key('tag:' .. tag), '0', lanes.member(task.root, task.id))
    call.spent = call.spent + 0.5
  end
end

function texts.unindex_tags(task)
  for _, tag in ipairs(texts.tags(task.id)) do
    call.batch('ZREM', lanes.key('tag:' .. tag), lanes.member(task.root, task.id))
    call.spent = call.spent + 0.5
  end
end

-- `fields` maps names in records.TEXTS to text, or to false to clear.
function texts.set(task, fields)
  for name, value in pairs(fields) do
    tables.set(name, task.id, value)
  end
end

-- The ids of the tasks whose results a task's params refer to. See references.py.
function texts.sources(task)
  local ids = {}
  for _, source in pairs(task.more.sources and cjson.decode(tables.get('sources', task.id)) or {}) do
    local target = type(source) == 'table' and source[1] or source
    ids[#ids + 1] = type(target) == 'string' and target or call.digits(task.id + target)
  end
  return ids
end

function texts.note(task, author, text)
  local count, bytes = (task.more.notes or 0) + 1, (task.more.note_bytes or 0) + #text
  if count > MOST_NOTES or bytes > MOST_NOTE_BYTES then
    call.refuse('invalid', records.label(task) .. ' has no room for that note: a task can have ' .. MOST_NOTES
      .. ' notes, of ' .. MOST_NOTE_BYTES .. ' bytes in all.')
  end
  task.more.notes, task.more.note_bytes = count, bytes
  call.write('RPUSH', call.prefix .. 'notes:' .. task.id, cjson.encode({ at = call.now, by = author, text = text }))
  records.announce(task)
end

function texts.delete(task)
  texts.unindex_tags(task)
  for _, name in ipairs(records.TEXTS) do
    call.batch('HDEL', call.prefix .. name, task.id)
  end
  if call.space ~= '' then call.batch('HDEL', call.prefix .. 'outline', task.id) end
  local origin = tables.get('origin', task.id)
  if origin then
    tables.set('origins', origin, false)
    tables.set('origin', task.id, false)
  end
  call.spent = call.spent + 1
  if task.more.history then call.batch('DEL', '', call.prefix .. 'history:' .. task.id) end
  if task.more.notes then call.batch('DEL', '', call.prefix .. 'notes:' .. task.id) end
end

return texts

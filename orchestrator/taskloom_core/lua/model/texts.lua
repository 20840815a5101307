-- The user's text beside a task, which the engine stores and hands back unread; and its tag index and notes.
local call = require('runtime.call')
local constants = require('constants')
local group_signals = require('model.group_signals')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local message_names = require('model.message_names')
local numbers = require('runtime.numbers')
local records = require('model.records')
local state_index = require('model.state_index')
local task_keys = require('model.task_keys')
local writes = require('runtime.writes')

local texts = {}

---@param id string
---@return string[]
function texts.tags(id) return cjson.decode(hashes.get('tags', id) or '[]') end

---@param task Task
function texts.index_tags(task)
  for _, tag in ipairs(texts.tags(task.id)) do
    writes.batch('ZADD', state_index.key('tag:' .. tag), '0', state_index.member(task.root, task.id))
  end
end

---@param task Task
function texts.unindex_tags(task)
  for _, tag in ipairs(texts.tags(task.id)) do
    writes.batch('ZREM', state_index.key('tag:' .. tag), state_index.member(task.root, task.id))
  end
end

---@param task Task
---@param fields table<string, Value> by the names in `constants.TEXTS`. False clears one.
function texts.set(task, fields)
  for name, value in pairs(fields) do
    hashes.set(name, task.id, value)
  end
end

---The tasks whose results a task's params refer to. See references.py.
---@param task Task
---@return string[] ids
function texts.sources(task)
  local ids = {}
  for _, source in pairs(task.extra.sources and hashes.decode('sources', task.id) or {}) do
    local target = type(source) == 'table' and source[1] or source
    ids[#ids + 1] = type(target) == 'string' and target or numbers.text(task.id + target)
  end
  return ids
end

---@param task Task
---@param author string
---@param text string
function texts.add_note(task, author, text)
  local count, bytes = (task.extra.notes or 0) + 1, (task.extra.note_bytes or 0) + #text
  if count > constants.MOST_NOTES or bytes > constants.MOST_NOTE_BYTES then
    call.refuse(
      'invalid',
      string.format(
        '%s has no room for that note: a task can have %d notes, of %d bytes in all.',
        message_names.of(task),
        constants.MOST_NOTES,
        constants.MOST_NOTE_BYTES
      )
    )
  end
  task.extra.notes, task.extra.note_bytes = count, bytes
  writes.queue('RPUSH', keys.of('notes', task.id), cjson.encode({ at = call.now, by = author, text = text }))
  records.announce(task)
end

---@param task Task
function texts.delete(task)
  texts.unindex_tags(task)
  task_keys.remove(task)
  for _, name in ipairs(constants.TEXTS) do
    hashes.delete(name, task.id)
  end
  for _, rare in ipairs(constants.RARE_TEXTS) do
    if task.extra[rare[2]] then hashes.delete(rare[1], task.id) end
  end
  if task.extra.signals then group_signals.clear(task) end
  local origin = hashes.get('origin', task.id)
  if origin then
    hashes.set('origins', origin, false)
    hashes.set('origin', task.id, false)
  end
  -- In order, since this very call may have added to it.
  if task.extra.history then writes.queue('DEL', keys.of('history', task.id)) end
  if task.extra.notes then writes.batch('DEL', '', keys.of('notes', task.id)) end
end

return texts

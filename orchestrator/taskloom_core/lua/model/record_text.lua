-- A task's record as it is stored: a JSON array, which is called its row once it is decoded.
--
-- A container's counts come last and are plain numbers, since they change with every move of a child while the rest of
-- its record does not.
local numbers = require('runtime.numbers')

local record_text = {}

---Where a row has the fields that indexes are made from.
record_text.AT = { state = 1, root = 2, priority = 6, handler = 7, serial = 9, ticket = 10, token = 15, due = 16 }

local TASK, TEXT, TEXT_BEFORE_COUNTS = 3, 4, 5 -- of a remembered row, which otherwise has only the fields of AT
local MOST_REMEMBERED = 1000
local encode, format, digits = cjson.encode, string.format, numbers.digits

-- Decoding is the dearest part of a call, and the next calls nearly always read the running tasks and containers that
-- this one wrote. So those are remembered, and each is used once, if Redis still has the very same text.
---@type table<string, any[]>, integer
local remembered, remembered_count = {}, 0

---@param id string
---@param text string
---@return Task? task with its transient fields as the call that wrote it left them
function record_text.recall(id, text)
  local row = remembered[id]
  if not row then return nil end
  remembered[id], remembered_count = nil, remembered_count - 1
  if row[TEXT] ~= text then return nil end
  row[TASK].stored = row
  return row[TASK]
end

---@param id string
---@param row any[]
local function remember(id, row)
  if remembered_count >= MOST_REMEMBERED then
    remembered, remembered_count = {}, 0
  end
  if not remembered[id] then remembered_count = remembered_count + 1 end
  remembered[id] = row
end

-- Nearly every record of a call has the same holder.
local last_holder, last_quoted = '', '""'

---@param task Task
---@param ending string what follows the directory
---@return string
local function encode_fields(task, ending)
  local created, holder, extra = task.created, task.holder, task.extra
  if holder ~= last_holder and holder ~= '' then
    last_holder, last_quoted = holder, encode(holder)
  end
  -- stylua: ignore
  return '["' .. task.state .. '","' .. task.root .. '","' .. task.parent .. '",' .. format('%d', task.order) .. ','
    .. digits[task.waits] .. ',' .. digits[task.priority] .. ',"' .. task.handler .. '",' .. digits[task.attempts] .. ','
    .. digits[task.serial] .. ',"' .. task.ticket .. '",' .. digits[created] .. ',' .. digits[task.changed - created] .. ','
    .. (holder == '' and '""' or last_quoted) .. ',' .. digits[task.started - created] .. ',"' .. task.token .. '",'
    .. digits[task.due] .. ',' .. (next(extra) and encode(extra) or '{}') .. ',"' .. task.directory .. ending
end

---@param task Task
---@param text string|false
---@return any[]
local function row_of(task, text)
  -- stylua: ignore
  return {
    task.state, task.root, task, text, false, task.priority, task.handler, false, task.serial, task.ticket,
    false, false, false, false, task.token, task.due,
  }
end

---@param container Task
---@param counts Counts
---@return string
local function encode_container(container, counts)
  local row = container.stored
  if not (row and row[TASK] == container and container.only_counts_changed) then
    row = row_of(container, false)
    row[TEXT_BEFORE_COUNTS] = encode_fields(container, '",[')
  end
  -- stylua: ignore
  local text = row[TEXT_BEFORE_COUNTS] .. digits[counts.pending] .. ',' .. digits[counts.ready] .. ','
    .. digits[counts.running] .. ',' .. digits[counts.paused] .. ',' .. digits[counts.failed] .. ','
    .. digits[counts.completed] .. ',' .. digits[counts.cancelled] .. ',' .. digits[counts.skipped] .. ']]'
  row[TEXT] = text
  remember(container.id, row)
  return text
end

---@param counts integer[] as they are stored
---@return Counts
function record_text.counts(counts)
  -- stylua: ignore
  return {
    pending = counts[1], ready = counts[2], running = counts[3], paused = counts[4], failed = counts[5],
    completed = counts[6], cancelled = counts[7], skipped = counts[8],
  }
end

---Only the commit may call this, since the task must not change afterwards.
---@param task Task
---@return string
function record_text.encode(task)
  local counts = task.counts
  if counts then return encode_container(task, counts) end
  local text = encode_fields(task, '"]')
  if task.ticket == 'taken' then remember(task.id, row_of(task, text)) end
  return text
end

return record_text

-- Ordered lists of task ids: a task's dependencies, dependents and children.
--
-- A list is kept in pages, so that adding to it or walking part of it costs the same at any length.
-- Field `7` holds the number of full pages and then the last page ("2 41 42"). Fields `7:1` and
-- `7:2` hold the full pages (" 8 9 10").
local lists = {}

local PAGE_BYTES = 1000
local ZERO = string.byte('0')

local get, set = tables.get, tables.set

function lists.split(text)
  local ids, count = {}, 0
  for id in string.gmatch(text, '%d+') do
    count = count + 1
    ids[count] = id
  end
  return ids
end

local function head(name, id)
  local value = get(name, id)
  if not value then return -1, '' end
  local full, last = string.match(value, '^(%d+)(.*)')
  return tonumber(full), last
end

function lists.append(name, id, item)
  local value = get(name, id) or '0'
  if #value >= PAGE_BYTES then
    local full, last = head(name, id)
    value = call.digits(full + 1)
    set(name, id .. ':' .. value, last)
  end
  set(name, id, value .. ' ' .. item)
end

-- Returns the text of a page, counted from 1, and whether another follows.
function lists.page(name, id, number)
  local value = get(name, id)
  if value and string.byte(value) == ZERO then return string.sub(value, 2), false end
  local full, last = head(name, id)
  if number > full then return last, false end
  return get(name, id .. ':' .. number) or '', true
end

function lists.page_count(name, id)
  return head(name, id) + 1
end

function lists.replace_page(name, id, number, text)
  local full = head(name, id)
  if number <= full then
    set(name, id .. ':' .. number, text ~= '' and text)
  else
    set(name, id, (full > 0 or text ~= '') and full .. text)
  end
end

function lists.text(name, id)
  local pages = {}
  for number = 1, lists.page_count(name, id) do
    pages[number] = lists.page(name, id, number)
  end
  return table.concat(pages)
end

-- Which of some ids are in a list, as a set.
function lists.among(name, id, ids)
  local wanted, found = {}, {}
  for _, other in ipairs(ids) do
    wanted[other] = true
  end
  local text = lists.text(name, id)
  call.spent = call.spent + #text / 300
  for other in string.gmatch(text, '%d+') do
    if wanted[other] then found[other] = true end
  end
  return found
end

function lists.remove(name, id, item)
  for number = lists.page_count(name, id), 1, -1 do
    local text = lists.page(name, id, number)
    local first, last = string.find(text .. ' ', ' ' .. item .. ' ', 1, true)
    if first then
      return lists.replace_page(name, id, number, string.sub(text, 1, first - 1) .. string.sub(text, last))
    end
  end
end

function lists.clear(name, id)
  local full = head(name, id)
  for number = 1, full do
    set(name, id .. ':' .. number, false)
  end
  if full >= 0 then set(name, id, false) end
end

return lists

-- Ordered lists of task ids in a hash: a task's dependencies, dependents and children.
--
-- A list is kept in pages, so that adding to it or walking part of it costs the same at any length. Field `7` holds
-- the number of full pages and then the last page ("2 41 42"). Fields `7:1` and `7:2` hold the full pages (" 8 9 10").
local budget = require('runtime.budget')
local hashes = require('runtime.hashes')
local numbers = require('runtime.numbers')

local id_lists = {}

local PAGE_BYTES = 1000
local ZERO = string.byte('0')
local get, set = hashes.get, hashes.set

---@param text string
---@return string[]
function id_lists.split(text)
  local ids, count = {}, 0
  for id in string.gmatch(text, '%d+') do
    count = count + 1
    ids[count] = id
  end
  budget.spent = budget.spent + count * 0.2
  return ids
end

---@param name string
---@param id string
---@return integer full_pages -1 if there is no list
---@return string last_page
local function head(name, id)
  local value = get(name, id)
  if not value then return -1, '' end
  local full, last = string.match(value, '^(%d+)(.*)')
  return full + 0, last
end

---@param name string
---@param id string
---@param value string the list's field, whose last page is full
---@return string # the field with an empty last page
local function turn_page(name, id, value)
  local full, last = string.match(value, '^(%d+)(.*)')
  local number = numbers.digits[full + 1]
  set(name, id .. ':' .. number, last)
  return number
end

---@param name string
---@param id string
---@param item string
function id_lists.append(name, id, item)
  local value = get(name, id) or '0'
  if #value >= PAGE_BYTES then value = turn_page(name, id, value) end
  budget.spent = budget.spent + 0.1
  set(name, id, value .. ' ' .. item)
end

---Appends some of `items`, without making the page's text anew for each.
---@param name string
---@param id string
---@param items string[]
---@param first integer
---@param last integer
function id_lists.extend(name, id, items, first, last)
  local value = get(name, id) or '0'
  budget.spent = budget.spent + (last - first + 1) * 0.1
  while first <= last do
    if #value >= PAGE_BYTES then value = turn_page(name, id, value) end
    local fitting = math.min(last, first + math.floor((PAGE_BYTES - #value) / (#items[last] + 1)))
    value, first = value .. ' ' .. table.concat(items, ' ', first, fitting), fitting + 1
  end
  set(name, id, value)
end

---@param name string
---@param id string
---@param number integer counted from 1
---@return string text
---@return boolean has_more
function id_lists.page(name, id, number)
  local value = get(name, id)
  if value and string.byte(value) == ZERO then return string.sub(value, 2), false end
  local full, last = head(name, id)
  if number > full then return last, false end
  return get(name, id .. ':' .. number) or '', true
end

---@param name string
---@param id string
---@return integer
function id_lists.page_count(name, id) return head(name, id) + 1 end

---@param name string
---@param id string
---@param number integer
---@param text string
function id_lists.replace_page(name, id, number, text)
  local full = head(name, id)
  budget.spent = budget.spent + 1
  if number <= full then
    set(name, id .. ':' .. number, text ~= '' and text)
  else
    set(name, id, (full > 0 or text ~= '') and full .. text)
  end
end

---The whole list, with a space before each id.
---@param name string
---@param id string
---@return string
function id_lists.text(name, id)
  local pages = {}
  for number = 1, id_lists.page_count(name, id) do
    pages[number] = id_lists.page(name, id, number)
  end
  local text = table.concat(pages)
  budget.spent = budget.spent + #text / 300
  return text
end

---@param text string
---@return integer
function id_lists.count(text) return (select(2, string.gsub(text, ' ', ''))) end

---Which of some ids are in a list.
---@param name string
---@param id string
---@param ids string[]
---@return table<string, true>
function id_lists.among(name, id, ids)
  local wanted, found = {}, {}
  for _, other in ipairs(ids) do
    wanted[other] = true
  end
  for other in string.gmatch(id_lists.text(name, id), '%d+') do
    if wanted[other] then found[other] = true end
  end
  return found
end

---@param name string
---@param id string
---@param item string
function id_lists.remove(name, id, item)
  for number = id_lists.page_count(name, id), 1, -1 do
    local text = id_lists.page(name, id, number)
    local first, last = string.find(text .. ' ', ' ' .. item .. ' ', 1, true)
    if first and last then
      id_lists.replace_page(name, id, number, string.sub(text, 1, first - 1) .. string.sub(text, last))
      return
    end
  end
end

---@param name string
---@param id string
function id_lists.clear(name, id)
  local full = head(name, id)
  for number = 1, full do
    set(name, id .. ':' .. number, false)
  end
  if full >= 0 then set(name, id, false) end
end

return id_lists

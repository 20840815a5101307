-- Whole numbers as text. `tostring` would round a timestamp, and formatting is slow, so recent ones are remembered.
local numbers = {}

local MOST_REMEMBERED = 2000
local remembered = 0

---@type table<number, string>
local digits = {}

setmetatable(digits, {
  __index = function(_, number)
    local text = string.format('%d', number)
    if remembered >= MOST_REMEMBERED then
      for known in pairs(digits) do
        digits[known] = nil
      end
      remembered = 0
    end
    digits[number], remembered = text, remembered + 1
    return text
  end,
})

---For numbers that come up again and again, as in `numbers.digits[task.attempts]`.
numbers.digits = digits

---For a number that is unlikely to come up again.
---@param number number
---@return string
function numbers.text(number) return string.format('%d', number) end

return numbers

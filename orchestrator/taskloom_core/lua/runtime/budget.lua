-- How much work one call may do, so that Redis is never held for long. A unit is about one task read or written.
-- Valkey's clock stands still in a script, so work is counted. The storage layer adds to the count, and so do dearer steps.
local budget = { spent = 0, limit = 0, DEFAULT = 1500, BYTES_A_UNIT = 1000 }

---@param slack? number more units, for a read that is of no use unless it gets some way
---@return boolean
function budget.is_spent(slack) return budget.spent > budget.limit + (slack or 0) end

return budget

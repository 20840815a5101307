-- Holds a task until its `notBefore`. A retry's backoff and a postponement wait in the same state, on the same timers.
local call = require('runtime.call')

---@type Hold
local hold = {
  name = 'time',
  rank = 90, -- late, since a task comes out of it by itself, but before those that start a clock or take a permit
  option = 'not_before',
  place = function(task)
    -- One that someone has made ready ahead of its time stays so.
    if task.state == 'pending' and task.extra.not_before > call.now then return 'scheduled', task.extra.not_before end
    return nil
  end,
  explain = function() return 'Set it to ready first, or wait for its time.' end,
}

return { hold = hold }

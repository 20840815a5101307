-- Stores the hooks and the retention of a project's file.
local automation = require('model.automation')
local call = require('runtime.call')
local checkouts = require('model.checkouts')
local hashes = require('runtime.hashes')
local keys = require('runtime.keys')
local writes = require('runtime.writes')

local configure = { operations = {} }

---In: any of hooks, retention and checkout. What is absent is turned off.
---Out: needs_index, if tasks that have already ended must now be indexed. Call again with is_indexed once they are.
---@type Operation
configure.operations.configure = {
  phases = {
    function(args)
      if args.hooks and args.hooks.failed then automation.track_fates() end
    end,
    function(args, outcome)
      local before, periods = call.automation and call.automation.retention or {}, args.retention or {}
      local is_indexed = not hashes.get('meta', 'needs_index')
      for _, kind in ipairs({ 'completed', 'failed' }) do
        if before[kind] and not periods[kind] then writes.queue('UNLINK', keys.of('ended', kind)) end
        is_indexed = is_indexed and (before[kind] ~= nil or not periods[kind])
      end
      outcome.needs_index = not (is_indexed or args.is_indexed)
      if outcome.needs_index or args.is_indexed then hashes.set('meta', 'needs_index', outcome.needs_index and '1') end
      automation.set('hooks', args.hooks)
      automation.set('checkout', args.hooks and checkouts.register(args.checkout))
      automation.set('retention', args.retention)
    end,
  },
}

return configure

---@meta _
-- What Redis gives a script that is run with EVAL. The engine's functions get their arguments as parameters.

---@type string[]
ARGV = {}

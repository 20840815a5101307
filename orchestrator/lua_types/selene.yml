# The globals that Redis gives a function, for the linter. Their types are in the .lua files here.
base: lua51
globals:
  cjson:
    any: true
  redis:
    any: true

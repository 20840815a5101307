# The globals that Redis gives a function, for the linter. Their types are in the .lua files here.
base: lua51
globals:
  error: # raises any value
    args:
      - type: any
      - type: number
        required: false
  cjson:
    any: true
  redis:
    any: true
  ARGV:
    any: true

# Counts the lines of Python under a directory, with one task for each file that it finds. In this directory:
#   taskloom run plan.yaml --handlers handlers.py --json
mainTask:
  title: Count lines
subtasks:
  - key: map
    title: Count every file
    executionConfig: {handler: count_directory, params: {path: ..}}
  - title: Add up
    executionConfig:
      handler: total
      params: {counts: {fromTask: map}}

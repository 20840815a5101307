# Surveys Python's own standard library, and writes a report. Run it with:
#   taskloom run examples/quickstart/plan.yaml --handlers examples/quickstart/handlers.py
mainTask:
  title: Survey the standard library
subtasks:
  - key: asyncio
    title: Measure asyncio
    executionConfig: {handler: measure, params: {package: asyncio}}
  - key: email
    title: Measure email
    executionConfig: {handler: measure, params: {package: email}}
  - key: json
    title: Measure json
    executionConfig: {handler: measure, params: {package: json}}
  - key: report
    title: Write the report
    executionConfig:
      handler: report
      params:
        packages: [{fromTask: asyncio}, {fromTask: email}, {fromTask: json}]
  - title: Publish it
    executionConfig:
      handler: publish
      params:
        text: {fromTask: report}

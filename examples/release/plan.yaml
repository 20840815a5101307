# In this directory:
#   taskloom run plan.yaml             stops at the verdict, and names the task
#   taskloom verify t5 -m "Reads well" with the id that it named
#   taskloom run plan.yaml             the same groupId, so it carries on
groupId: release-1.0
mainTask:
  title: Release greeter 1.0
subtasks:
  - key: compile
    title: Compile
    executionConfig: {handler: compile, params: {path: greeter}}
  - key: test
    title: Test
    executionConfig: {handler: doctest, params: {file: greeter/greeting.py}}
  - key: build
    title: Build
    dependencies: [compile, test]
    executionConfig: {handler: zipapp, params: {path: greeter, file: greeter.pyz}}
  - key: trial
    title: Try the build
    dependencies: [build]
    verificationMethod: A person reads the greeting in this task's result.
    executionConfig: {handler: greet, params: {name: world}}
  - title: Publish
    executionConfig:
      handler: publish
      retryOnFailure: false
      params:
        version: "1.0"
        greeting: {fromTask: trial, path: output.greeting}

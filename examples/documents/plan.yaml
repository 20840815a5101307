# Summarises a customer's upload, and publishes that once someone has approved it.
#
#   python mock_api.py &
#   taskloom worker &
#   taskloom schedule run acme        # prints the group, such as acme-1
#   taskloom signal acme-1 approved
inputs:
  customer: {description: Whose upload to read}
mainTask: {title: Summarise an upload}
subtasks:
  - key: chunks
    title: Summarise each chunk
    executionConfig: {handler: split, params: {customer: {fromInput: customer}}}
  - key: merge
    title: Merge the summaries
    executionConfig: {handler: merge, params: {customer: {fromInput: customer}, summaries: {fromTask: chunks}}}
  - key: approval
    title: Approval
    dependencies: [merge]
    waitFor: {signal: approved, timeoutSeconds: 14400}
  - key: publish
    title: Publish
    dependencies: [approval]
    executionConfig: {handler: publish, params: {draft: {fromTask: merge}}}
  - key: cleanup
    title: Remove the draft
    dependencies: [publish]
    runWhen: finished
    executionConfig: {handler: clean_up, params: {draft: {fromTask: merge}}}

"""Users' private lists and focus stacks."""

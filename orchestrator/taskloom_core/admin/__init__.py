"""Looking after a workspace: audit, repair, pruning, export and import."""

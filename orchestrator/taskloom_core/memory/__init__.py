"""A workspace's memories, and ranked search over them."""

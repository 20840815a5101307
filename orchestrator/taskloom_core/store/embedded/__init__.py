"""The Redis that Taskloom starts by itself."""

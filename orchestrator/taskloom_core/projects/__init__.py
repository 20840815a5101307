"""Settings, and which project, checkout and workspace a process belongs to."""

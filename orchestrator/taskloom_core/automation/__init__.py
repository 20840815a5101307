"""What runs by itself: schedules, hooks and retention."""

"""Real processes under real faults, judged by what the handlers themselves wrote down."""

"""What callers give and get: inputs, outputs, limits and errors."""

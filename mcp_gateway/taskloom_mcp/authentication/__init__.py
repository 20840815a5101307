"""Who may call over HTTP: tokens, hosts and origins."""

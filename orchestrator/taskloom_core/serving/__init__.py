"""What a gateway needs besides the library: tokens, word between gateways, and figures."""

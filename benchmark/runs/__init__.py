"""One job by the protocol, and sweeps of many."""

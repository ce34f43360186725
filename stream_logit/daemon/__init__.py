"""The running service: shards, and the threads that keep them fed and watched."""

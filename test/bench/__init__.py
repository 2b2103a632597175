"""make bench: us, the Go plugins and a floor, as docs/internals/performance.md describes."""

"""Seeded mutation of all that everview parses. `docs/contributing.md` says how to run it."""

"""Adds what is new to spec/surface.txt, and writes docs/api. It refuses to drop a promise."""

import sys

from tests.surface import listing, reference

lines = listing.current()
if broken := listing.broken(listing.stored(), lines):
    sys.exit("\n".join(["These would stop working:", *broken]))
listing.PATH.write_text("\n".join(lines) + "\n")
for path, text in reference.pages().items():
    path.write_text(text)

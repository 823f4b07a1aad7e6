"""What a terminal that can redraw shows: lines that stay in its scrollback, and a live area below them."""

"""One scoring representation (`query`, `operations`), and its printers (`python`, `sql`)."""

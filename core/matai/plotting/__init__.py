"""Charts and tree diagrams, and their rendering as text, SVG, PNG, PDF and HTML."""

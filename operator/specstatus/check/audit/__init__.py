"""`specstatus audit`: judges the objects that exist, and only reads."""

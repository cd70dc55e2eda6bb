"""One pass over one object: its children, its status and its finalizer."""

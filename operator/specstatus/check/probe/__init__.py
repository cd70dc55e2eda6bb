"""`specstatus probe`: judges a running operator by one object of its kind."""

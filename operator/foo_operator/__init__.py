"""The Foo operator, twice: handlers.py is on plain kopf, and reconcile.py on the Controller."""

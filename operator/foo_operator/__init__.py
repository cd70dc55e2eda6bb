"""The Foo operator. Start reading at reconcile.py."""

"""Which object runs next, and when it runs again."""

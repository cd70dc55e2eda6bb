pytest_plugins = ["specstatus.sandbox.fixtures"]

"""The command line, the wiring, signals and generated manifests."""

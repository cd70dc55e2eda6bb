"""`specstatus lint`: judges CRD manifests."""

"""What we know of the cluster: caches and indexes, kept in sync by lists and watches."""

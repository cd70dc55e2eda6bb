"""The CRD and the RBAC, from the declarations."""

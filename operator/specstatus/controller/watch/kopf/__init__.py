"""All that touches kopf. tests/e2e/test_kopf_source.py fails if kopf changes under it."""

"""All that touches kopf. tests/e2e/test_kopf_behaviour.py holds what it relies on."""

"""The rules, and the commands that judge CRDs and operators by them."""

"""The tour behind `foo-operator demo`. The operator does not use it."""

"""One simulator family a package. They know no wrapper."""

"""One reader and one writer for each dataset format."""

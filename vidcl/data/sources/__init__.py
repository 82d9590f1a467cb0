"""Each source turns a data set's own files into a Manifest."""

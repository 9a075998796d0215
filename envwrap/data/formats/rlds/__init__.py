"""RLDS, as TensorFlow Datasets stores it. Row t holds o[t], a[t] and r[t]. TensorFlow is not needed."""

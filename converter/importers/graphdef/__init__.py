"""TensorFlow GraphDefs to IR, without TensorFlow."""

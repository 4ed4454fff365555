"""Run models on LiteRT, onert and TensorFlow, each in a child process."""

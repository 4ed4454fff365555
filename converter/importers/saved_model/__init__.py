"""SavedModels, MetaGraphs and Keras files, on their way to the GraphDef importer."""

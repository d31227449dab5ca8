"""The programs that get deployed: the command line and the model server."""

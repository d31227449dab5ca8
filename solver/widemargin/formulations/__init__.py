"""Learning problems, each stated as a dual and handed to a solver."""

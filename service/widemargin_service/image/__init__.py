"""What the container image adds: machine code for a few kinds of processor, and the choice among them at start."""

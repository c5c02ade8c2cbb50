"""Training: the epoch loop, and the optimizers, losses, initializers and stopping rules that it uses."""

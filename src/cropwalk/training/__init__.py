"""The one training loop, and the crops, losses and export round it."""

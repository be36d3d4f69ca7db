"""The parts of `botyard demo`."""

"""The sum-of-squares hierarchy, for piecewise-polynomial gambles in any number of variables."""

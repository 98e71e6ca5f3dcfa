"""Black-Scholes, implied volatility, and the experts that forecast it."""

"""Option quotes as beliefs about the price S at expiry."""

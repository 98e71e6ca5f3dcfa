"""Live books: the stage that keeps the latest quotes and answers queries about them."""

"""The services and the command line, as thin hosts of the library."""

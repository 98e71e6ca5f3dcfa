"""Live markets into the input topics. A venue is one module that gives a `running.Venue`."""

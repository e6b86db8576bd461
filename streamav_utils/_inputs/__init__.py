"""Reading and validating what users hand in."""

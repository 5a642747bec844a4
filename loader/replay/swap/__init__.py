"""Takes a command's draft to the one write that changes the table."""

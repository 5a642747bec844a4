"""The temporary tables on which a command works, and the stored record that owns them."""

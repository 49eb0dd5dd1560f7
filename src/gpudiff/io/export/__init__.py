"""Tables out: whole files or none."""

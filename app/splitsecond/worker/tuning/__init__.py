"""Thread counts and step costs, as measured on this machine."""

"""The web application: its pages, their sockets, the API, and the guards in front of them."""

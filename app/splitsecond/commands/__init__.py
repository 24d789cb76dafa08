"""The commands that do more than serve: a picture, a pre-flight and a kiosk."""

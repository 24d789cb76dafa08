web: splitsecond --host 0.0.0.0 --port "$PORT" --no-browser

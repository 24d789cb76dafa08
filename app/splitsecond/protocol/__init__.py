"""The requests that an engine takes and the events that it returns. All layers share them."""

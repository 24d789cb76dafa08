"""Files that people bring, as text for the model. The server keeps none of them."""

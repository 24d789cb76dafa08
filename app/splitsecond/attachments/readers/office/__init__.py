"""Word, Excel, PowerPoint and OpenDocument files. `reader.py` chooses among the modules."""

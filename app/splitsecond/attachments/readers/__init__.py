"""One reader for each format of document. They run only in the sandbox, from `extractor.py`."""

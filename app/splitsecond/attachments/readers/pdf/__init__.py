"""Reading PDFs. PDFium says what is drawn where, and these modules put it in reading order."""

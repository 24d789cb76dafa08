"""Reading PDFs. PDFium says what is drawn where, and these modules put it in reading order.

The layout is not pdfplumber's, since that reads side-by-side columns across, leaves right-to-left
text reversed and gives no form values in its text. It finds ruled tables well, but without rules
it takes the whole page for one table and cuts words in two.
"""

"""Tables, the workbook, figures and HTML pages."""

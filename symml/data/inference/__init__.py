"""From raw cells to a typed table: headers, footers, numbers, dates and units."""

"""The one reader of CSV, as spreadsheets save it and people type it."""

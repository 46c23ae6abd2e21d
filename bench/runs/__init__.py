"""Running benchmark cases, and saving, comparing and charting the results."""

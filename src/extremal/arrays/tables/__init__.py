"""Delimited text and spreadsheets, as people save them: with titles, units, comments and regional number formats."""

"""Which rows each table has, and how tables are written."""

"""Communities of rows: whether there are any, which rows are in each, and which columns mark them."""

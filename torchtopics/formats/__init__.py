"""Files, tables and matrices: one layout record, and the readers and writers."""

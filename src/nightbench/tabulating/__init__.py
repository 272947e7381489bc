"""The replaced tools' tables, from their own files or from measurements."""

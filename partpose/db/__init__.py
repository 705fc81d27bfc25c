"""Tables, queries and migrations. The same code runs on SQLite and on Postgres."""

"""JSON messages and Debezium events, as changes to a table."""

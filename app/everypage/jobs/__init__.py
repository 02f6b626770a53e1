"""A job's life: submit, load, control, completion and recrawl."""

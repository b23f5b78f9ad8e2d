"""JSON answers: schemas, field lines, and what is picked from an answer or laid out."""

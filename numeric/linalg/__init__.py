"""Direct least-squares algorithms, from the fastest to the most accurate."""

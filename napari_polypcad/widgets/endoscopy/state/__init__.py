"""What is open and what the reader does to it. Nothing here draws."""

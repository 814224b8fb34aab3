"""What is open and chosen. Canvas, views and panels show it, and own nothing."""

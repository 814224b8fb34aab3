"""What readers decide: verdicts and their store, findings and reports."""

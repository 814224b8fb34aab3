"""Commands for endoscopy."""

"""CT colonography: from a scan to ranked polyp candidates."""

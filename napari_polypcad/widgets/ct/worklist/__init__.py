"""Working through a folder of studies."""

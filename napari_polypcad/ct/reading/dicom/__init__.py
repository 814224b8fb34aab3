"""DICOM, in steps: `headers` and `images` list files, `series` and `passes` sort them, `slices` reads them."""

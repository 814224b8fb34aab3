"""The report as DICOM objects in the scans' study: a structured report, a segmentation and a PDF."""

"""The PDF report as a DICOM object, which an archive files with the scans."""

import highdicom as hd
import pydicom
from pydicom.sr.codedict import codes
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian

from napari_polypcad.ct.reporting.dicom import references
from napari_polypcad.ct.reporting.model import TITLE, Report

_SERIES_NUMBER = 901


def encapsulated_pdf(report: Report, pdf: bytes) -> pydicom.Dataset:
    """By DICOM PS3.3 A.45.1. highdicom has no class for it, but its base class fills in the common modules."""
    image = references.images_of(references.referable_positions(report)[0], anonymous=report.anonymous)[0]
    dataset = hd.SOPClass(
        study_instance_uid=image.StudyInstanceUID,
        sop_class_uid=EncapsulatedPDFStorage,
        modality="DOC",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **references.new_series(_SERIES_NUMBER, "Colon report"),
    )
    dataset.copy_patient_and_study_information(image)
    dataset.ConversionType = "WSD"  # made by a workstation
    dataset.AcquisitionDateTime = None
    dataset.BurnedInAnnotation = "NO" if report.anonymous else "YES"
    dataset.DocumentTitle = TITLE
    dataset.ConceptNameCodeSequence = [hd.sr.CodedConcept.from_code(codes.LN.DiagnosticImagingReport)]
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    dataset.EncapsulatedDocument = pdf
    dataset.EncapsulatedDocumentLength = len(pdf)
    return dataset

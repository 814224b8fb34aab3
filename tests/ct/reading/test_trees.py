"""Listing trees of studies."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from npe2 import PluginManager, PluginManifest

import napari_polypcad
from napari_polypcad.ct.reading import find_scans, group_studies, listing, looks_like_scan, search
from napari_polypcad.ct.reading.dicom import images
from tests.scans import axial_slices, save_nifti, save_slices


@pytest.fixture
def cohort(tmp_path, clean):
    root = tmp_path / "cohort"
    for patient in "12":
        for position in ("HFS", "HFP"):
            slices = axial_slices(clean, PatientID=f"SECRET{patient}", PatientPosition=position, StudyDate="20260314")
            save_slices(root / patient / position, slices)
    for position in ("supine", "prone"):
        save_nifti(root / "3" / f"{position}.nii.gz", clean)
    shutil.make_archive(root / "4", "zip", save_slices(tmp_path / "loose", axial_slices(clean)))
    (root / "notes.txt").write_text("stray")
    return root


@pytest.fixture
def opened_files(monkeypatch):
    names, list_files = [], images.list_files
    monkeypatch.setattr(images, "list_files", lambda folder, own: names.extend(own) or list_files(folder, own))
    return names


def test_a_tree_gives_its_studies_and_names_what_is_damaged(cohort, tmp_path, clean):
    (cohort / "5").symlink_to(save_nifti(tmp_path / "elsewhere" / "prone.nii", clean).parent)
    (cohort / "5" / "loop").symlink_to(cohort)
    (cohort / "6.zip").write_bytes(b"cut")
    for file in save_slices(cohort / "7", axial_slices(clean, PatientID="7")).iterdir():
        file.write_bytes(file.read_bytes()[:400])
    sources, errors = search([cohort])
    assert [len(study) for study in group_studies(sources)] == [2, 2, 1, 2, 1]
    assert [str(error).split(": ")[0] for error in errors] == [str(cohort / "6.zip"), str(cohort / "7")]
    assert all(source.read().notes == () for source in sources)


def test_each_file_is_opened_once_however_the_tree_is_named(cohort, opened_files):
    whole = {source.location for source in search([cohort])[0]}
    for paths in (sorted(cohort.iterdir()), sorted(cohort.rglob("*.*")), [cohort, cohort / "1", cohort]):
        opened_files.clear()
        assert sorted(source.location for source in search(paths)[0]) == sorted(whole)
        assert len(opened_files) == 5 * 14


def test_a_remembered_listing_opens_only_what_changed_and_names_nobody(cohort, clean, opened_files, data_home):
    first = search([cohort], remember=True)
    opened_files.clear()
    assert search([cohort], remember=True) == first
    assert opened_files == []
    (cohort / "1" / "HFS" / "0003.dcm").unlink()
    save_slices(cohort / "5", axial_slices(clean, PatientID="5"))
    changed = search([cohort], remember=True)
    assert len(opened_files) == 13 + 14
    assert changed == search([cohort])
    (stored,) = (data_home / "listings").iterdir()
    with listing.reading_archive(stored, listing.FORMAT, listing.FORMAT_VERSION) as (header, _):
        assert not any(detail in str(header) for detail in ("SECRET", "ller", "20260314"))
    stored.write_bytes(b"damaged")
    assert search([cohort], remember=True) == changed


@pytest.mark.slow
def test_several_processes_list_the_same(cohort, monkeypatch, opened_files):
    alone = search([cohort])
    opened_files.clear()
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    monkeypatch.setattr(listing, "_FILES_WORTH_PROCESSES", 1)
    monkeypatch.setattr(listing, "FILES_A_BATCH", 20)
    assert (search([cohort]), opened_files) == (alone, [])


@pytest.mark.skipif(sys.platform == "win32", reason="has no named pipes among files")
def test_pipes_and_broken_links_are_passed_over(cohort):
    os.mkfifo(cohort / "1" / "HFS" / "pipe")
    (cohort / "1" / "HFS" / "link").symlink_to("nowhere")
    assert find_scans(cohort / "1" / "HFS")[0].read().notes == ()


@pytest.mark.parametrize("name", ["DICOMDIR", "dicomdir", "IM000012", "1.2.840.113619.2.55", "a.DCM", "A.MHA"])
def test_napari_offers_the_reader_for_a_dropped_file(tmp_path, clean, name):
    path = (save_slices(tmp_path / "s", axial_slices(clean)[:1]) / "0000.dcm").rename(tmp_path / name)
    manager = PluginManager()
    manager.register(PluginManifest.from_file(Path(napari_polypcad.__file__).with_name("napari.yaml")))
    assert [reader.command for reader in manager.iter_compatible_readers(path)] == ["napari-polypcad.read_ct"]
    assert looks_like_scan(path)
    assert not list(manager.iter_compatible_readers(tmp_path / "PICTURE1.png"))

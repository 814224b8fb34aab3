name: napari-polypcad
display_name: PolypCAD
categories: ["Segmentation", "Annotation", "Measurement", "Visualization"]
contributions:
  commands:
    - id: napari-polypcad.ct_widget
      title: CT colonography
      python_name: napari_polypcad.widgets.ct.widget:ColonographyWidget
    - id: napari-polypcad.read_ct
      title: Open a CT scan
      python_name: napari_polypcad.widgets.ct.reader:get_reader
    - id: napari-polypcad.ct_demo
      title: Generated CT colonography
      python_name: napari_polypcad.widgets.ct.reader:demo_layers
  widgets:
    - command: napari-polypcad.ct_widget
      display_name: CT colonography
  readers:
    - command: napari-polypcad.read_ct
      filename_patterns: ["*.nii", "*.nii.gz", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.dcm", "*.ima", "*.zip", "*DICOMDIR"]
      accepts_directories: true
  sample_data:
    - command: napari-polypcad.ct_demo
      key: ct
      display_name: Generated CT colonography

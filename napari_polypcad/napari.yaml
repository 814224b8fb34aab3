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
    - id: napari-polypcad.endoscopy_widget
      title: Endoscopy
      python_name: napari_polypcad.widgets.endoscopy.widget:EndoscopyWidget
    - id: napari-polypcad.read_video
      title: Open an endoscopy video
      python_name: napari_polypcad.widgets.endoscopy.reader:get_reader
    - id: napari-polypcad.endoscopy_demo
      title: Generated endoscopy frames
      python_name: napari_polypcad.widgets.endoscopy.reader:demo_layers
    - id: napari-polypcad.write_outlines
      title: Save outlines as a PNG mask
      python_name: napari_polypcad.widgets.endoscopy.reader:write_outlines
  widgets:
    - command: napari-polypcad.ct_widget
      display_name: CT colonography
    - command: napari-polypcad.endoscopy_widget
      display_name: Endoscopy
  readers:
    - command: napari-polypcad.read_ct
      # napari lowers the case of a pattern but not of a file's stem, so only a range of characters matches DICOMDIR.
      # Slices without an extension end in digits. The reader then looks at the content.
      filename_patterns: ["*.nii", "*.nii.gz", "*.nrrd", "*.nhdr", "*.mha", "*.mhd", "*.dcm", "*.dicom", "*.ima", "*.zip",
                          "dicomdir", "[@-_][@-_][@-_][@-_][@-_][@-_][@-_][@-_]", "*[0-9][0-9]"]
      accepts_directories: true
    - command: napari-polypcad.read_video
      filename_patterns: ["*.mp4", "*.m4v", "*.mov", "*.3gp", "*.avi", "*.mkv", "*.webm", "*.wmv", "*.asf", "*.flv", "*.mxf",
                          "*.ogv", "*.dv", "*.mpg", "*.mpeg", "*.m2v", "*.vob", "*.ts", "*.m2t", "*.mts", "*.m2ts"]
      accepts_directories: false
  writers:
    - command: napari-polypcad.write_outlines
      display_name: PNG mask
      layer_types: ["labels"]
      filename_extensions: [".png"]
  sample_data:
    - command: napari-polypcad.ct_demo
      key: ct
      display_name: Generated CT colonography
    - command: napari-polypcad.endoscopy_demo
      key: endoscopy
      display_name: Generated endoscopy frames

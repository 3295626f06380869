site_name: arrayx
nav:
  - index.md
  - Ways in: [scikit-learn.md, numpy.md, pytorch.md, standard.md, choosing.md]
  - Concepts: [gradients.md, transforms.md, devices.md, scaling.md, export.md]
  - Reference: [reference.md, derivatives.md, guarantees.md, architecture.md]
  - Figures: [performance.md, conformance.md]
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
markdown_extensions: [tables]
hooks: [docs/hooks.py]
exclude_docs: hooks.py
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: false
            members_order: alphabetical
            filters: ["!^_"]

site_name: arrayx
nav:
  - index.md
  - Start: [tutorial.md, start-scikit-learn.md, start-numpy.md, start-pytorch.md, choosing.md]
  - Concepts: [kinds.md, devices.md, views.md, gradients.md, derivatives.md, transforms.md, symbolic.md]
  - Uses: [numpy.md, dispatch.md, scikit-learn.md, scipy.md, science.md, training.md, scaling.md, export.md, jax.md]
  - Coming from: [from-numpy-and-jax.md, from-pytorch.md]
  - Evidence: [performance.md, conformance.md, guarantees.md]
  - reference.md
  - architecture.md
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

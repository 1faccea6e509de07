site_name: hyperdp
site_description: Dynamic programming on hypergraphs, in Python
site_dir: build/manual
use_directory_urls: false # so that the pages also open from disk
strict: true
exclude_docs: "*.py"
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme: readthedocs
extra_css: [manual.css]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            extensions: [docs/doctests.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false

nav:
  - Getting started: index.md
  - The ideas, in pictures: ideas.md
  - Coming from another library: switching.md
  - Your own recurrence:
      - Writing a recurrence: recurrences.md
      - A gallery of recurrences: gallery.md
      - Writing a chart: charts.md
      - A model of your own: own_models.md
      - Passes and semirings: passes.md
      - Operations on graphs: operations.md
  - Models:
      - Chains and durations: models.md
      - Parsers: parsing.md
      - Alignment and CTC: alignment.md
      - Constraints: constraints.md
      - Streams: online.md
  - Fitting:
      - HMM and HSMM: fitting.md
      - Families: families.md
  - Training:
      - Gradients: gradients.md
      - The CRF layer: crf.md
      - Segment layers: segment_layers.md
  - Drawing:
      - Lattices and graphs: drawing.md
      - Plots and notebooks: plots.md
  - Reference:
      - Performance: performance.md
      - Scaling: scaling.md
      - Limits: limits.md
      - Glossary: glossary.md
      - API: api.md
      - Architecture: architecture.md

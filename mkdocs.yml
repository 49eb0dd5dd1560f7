site_name: gpudiff
site_description: Differential distributions and differential correlations in omics data
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

nav:
  - Getting started: index.md
  - Analysing:
      - Choosing a method: choosing.md
      - Designs: designs.md
      - Single cells and few replicates: single-cells.md
      - Screens: screens.md
      - Counts and preparation: preparation.md
      - Pairs: pairs.md
      - Reading the results: results.md
      - Plots and reports: plots-and-reports.md
      - Modules: modules.md
      - Gene sets: gene-sets.md
  - Running:
      - Files: files.md
      - The command line: command-line.md
      - GPUs: gpu.md
      - Scaling: scaling.md
  - Methods and evidence:
      - Methods: methods.md
      - Calibration: calibration.md
      - The papers, rerun: papers.md
      - Performance: performance.md
  - Reference:
      - Python API: api.md
      - Coming from R: from-r.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  # Equations become MathML at build time, so the site needs no network.
  - l2m4m:LaTeX2MathMLExtension
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

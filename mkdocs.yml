site_name: wsiseg
site_dir: build/manual
# So that the pages also open from a folder, without a server.
use_directory_urls: false
theme:
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            separate_signature: true
            show_signature_annotations: true
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - tutorial.md
  - How to:
      - Run a batch: batches.md
      - Use one folder for weeks: folders.md
      - Measure a tumour: tumour.md
      - Work in a notebook: notebooks.md
      - Write a method: methods.md
      - Bring a model: own-models.md
      - Make tiles and embeddings: tiles.md
      - Read slides at URLs: urls.md
      - Give drawn areas: outlines.md
      - View results: viewer.md
      - Export results: exports.md
      - Train a model: training.md
      - Score a model: evaluation.md
      - Use clusters and GPUs: clusters.md
      - Run on Windows and macOS: platforms.md
  - Models and methods:
      - colon.md
      - cells.md
      - models.md
      - tissue.md
      - nuclei.md
      - glands.md
      - regions.md
      - calcifications.md
  - Reference:
      - commands.md
      - python.md
      - slides.md
      - reports.md
      - results.md
      - objects.md
      - glossary.md
      - architecture.md
  - Experiments:
      - experiments/accuracy.md
      - experiments/papers.md
      - experiments/performance.md

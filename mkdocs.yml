site_name: Hedgerow
strict: true
# So that the built folder can be read with no server.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]
validation:
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [shared]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            filters: ["!^_"]
nav:
  - Start here: index.md
  - Walk-throughs:
      - guides/desk.md
      - guides/course.md
      - guides/forecaster.md
      - guides/quotes.md
      - guides/operator.md
  - Using it:
      - trades.md
      - surface.md
      - implied-volatility.md
      - answers.md
      - own-experts.md
      - beliefs.md
      - files.md
      - reports.md
      - corrections.md
  - Running it live:
      - http.md
      - topics.md
      - feeds.md
      - operations.md
      - streams.md
  - How it works:
      - trade-model.md
      - answer-model.md
      - guarantees.md
      - slides.md
      - benchmarks.md
      - architecture.md
  - Look up:
      - glossary.md
      - api.md
      - changelog.md

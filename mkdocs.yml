site_name: fewest
site_description: Sparse learning, with a certificate for every fit
use_directory_urls: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
theme:
  # The pages load nothing from other hosts.
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
markdown_extensions:
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
nav:
  - Start: index.md
  - Which model: choosing.md
  - Coming from other tools: migrating.md
  - Worked examples: examples.md
  - Models:
      - Best subsets: subsets.md
      - Lasso, groups and non-convex penalties: penalties.md
      - Structured sparsity: structure.md
      - Survival: survival.md
      - Graphs: graphs.md
      - Your own penalty or loss: your-own.md
  - Trusting a fit:
      - Certificates: certificates.md
      - Proofs: proofs.md
      - Assessment: assessment.md
      - Theory: theory.md
      - Experiments: experiments.md
  - Working with it:
      - Estimators: estimators.md
      - Data frames: tables.md
      - Paths and tuning: tuning.md
      - Online learning: online.md
      - Disk, clusters and GPUs: scale.md
      - Plots, reports and saved models: saving.md
      - Solvers: solvers.md
  - Command line:
      - Commands: command-line.md
      - Files: files.md
  - API reference: reference.md
  - Benchmarks: benchmarks.md
  - Contributing: contributing.md

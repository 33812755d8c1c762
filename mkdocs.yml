site_name: a3c-lab
use_directory_urls: false # so that site/index.html works without a server
theme: {name: material, font: false, features: [content.code.copy, navigation.footer]}
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, tables, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # which would import TensorFlow
            filters: ["!^_"]
            heading_level: 3
            merge_init_into_class: true
            preload_modules: [a3c, envs] # which launcher takes some names from
            separate_signature: true
            show_bases: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
hooks: [docs/site_files.py]
exclude_docs: |
  /*.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Tutorials: [tutorials/first-agent.md, tutorials/own-environment.md, tutorials/prices-to-report.md, tutorials/own-strategy.md]
  - Training:
      - runs.md
      - choosing-an-algorithm.md
      - not-learning.md
      - environments.md
      - networks.md
      - actions.md
      - metrics.md
      - teams.md
      - goals.md
      - curricula.md
      - demonstrations.md
      - stable-baselines3.md
  - Results: [evaluation.md, comparing.md, sweeps.md, export.md, python.md]
  - Trading: [trading.md, prices.md, backtests.md, trading-reference.md, btgym.md]
  - Algorithms: [a3c.md, ppo.md, impala.md, dqn.md, sac.md, td3.md, direct.md, replay.md, self-play.md, planning.md, extending.md]
  - Clusters: [clusters.md, synchronous.md, actors.md, faults.md]
  - Reference: [config.md, commands.md, api.md, wire-format.md, limits.md, platforms.md, glossary.md]
  - The project: [benchmarks.md, CHANGELOG.md, architecture.md, contributing.md]

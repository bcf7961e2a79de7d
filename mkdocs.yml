# Zensical builds this: tox -e docs
site_name: servecheck
site_description: A pytest plugin and conformance suite for model servers
site_dir: build/site
extra_css: [site.css]

validation:
  invalid_links: true
  invalid_link_anchors: true

theme:
  # The default font is fetched from a third party by each reader's browser.
  font: false
  features:
    - navigation.footer
    - navigation.sections

nav:
  - index.md
  - tutorial.md
  - troubleshooting.md
  - status.md
  - Guides:
      - guides/models.md
      - guides/samples.md
      - guides/load.md
      - guides/gate.md
      - guides/ci.md
      - guides/many-machines.md
      - guides/find-a-cause.md
      - guides/bisect.md
      - guides/own-tests.md
      - guides/suite.md
      - guides/containers.md
      - guides/running-server.md
      - guides/text.md
      - guides/secrets.md
  - Servers:
      - servers/triton.md
      - servers/triton-releases.md
      - servers/tfserving.md
      - servers/mlserver.md
      - servers/kserve.md
      - servers/text.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/targets.md
      - reference/model-checks.md
      - reference/text-models.md
      - reference/samples.md
      - reference/comparisons.md
      - reference/load.md
      - reference/gate.md
      - reference/reports.md
      - reference/findings.md
      - reference/fixtures.md
      - reference/runs.md
      - reference/security.md
      - reference/rules.md
      - reference/zoo.md
      - Matrix of Triton: reference/matrix.md
      - Matrix of llama.cpp: reference/matrix-llamacpp.md
      - Matrix of Ollama: reference/matrix-ollama.md
      - reference/field-reports.md
      - reference/speed.md
      - reference/glossary.md
  - Contributing:
      - contributing/development.md
      - contributing/architecture.md
      - contributing/adding-a-server.md

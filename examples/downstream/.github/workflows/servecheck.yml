# Written by `servecheck init --ci=github`, and yours to change.
# It holds a change against its base, on the servers and packages that pyproject.toml names.
# It builds no image, so a change to a Dockerfile is for the job on a GPU.
name: servecheck
'on':
  pull_request:
    paths:
      - models
      - models/**
      - pyproject.toml
      - requirements-servecheck.txt
      - .github/workflows/servecheck.yml
permissions:
  contents: read
concurrency:
  group: servecheck-${{ github.ref }}
  cancel-in-progress: true
jobs:
  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/setup-python@v5
        with:
          python-version: '3.11'
          cache: pip
          cache-dependency-path: requirements-servecheck.txt
      - uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/servecheck-cache/entries
          key: servecheck-cpu-${{ hashFiles('**/pyproject.toml', '**/*requirements*.txt') }}
      - run: pip install -r requirements-servecheck.txt
      - name: Gate
        env:
          BASE: HEAD^1
          REPORT: ${{ runner.temp }}/servecheck-report
          SERVECHECK_CACHE_DIR: ${{ runner.temp }}/servecheck-cache
        run: |
          pytest --servecheck --noconftest '--ignore-glob=*' --override-ini=addopts= \
            --servecheck-only=model \
            --servecheck-target=triton+local:2.51 \
            --servecheck-baseline-models="git:$BASE" \
            --servecheck-report="$REPORT" --junitxml="$REPORT/junit.xml"
      - name: Show the verdict
        if: ${{ !cancelled() }}
        env:
          REPORT: ${{ runner.temp }}/servecheck-report
        run: cat "$REPORT/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: servecheck-cpu
          path: ${{ runner.temp }}/servecheck-report

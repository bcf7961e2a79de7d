# Checks the image on each kind of GPU, and merges the reports.
name: GPU matrix

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        gpu: [l4, h100]
    runs-on: [self-hosted, linux, "${{ matrix.gpu }}"]
    timeout-minutes: 90
    env:
      GPU: ${{ matrix.gpu }}
    steps:
      # A runner keeps its workspace, and the last step must not upload an earlier job's report.
      - run: rm -rf reports
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -r requirements-servecheck.txt
      - run: docker build --target=server --tag=model-server:nightly .
      - run: >-
          pytest --servecheck --servecheck-gpu=require
          --servecheck-target="$GPU" --servecheck-report="reports/$GPU"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.gpu }}
          path: reports/${{ matrix.gpu }}

  merge:
    needs: check
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - run: rm -rf report reports
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -r requirements-servecheck.txt
      - uses: actions/download-artifact@v4
        with:
          path: reports
      # Each is named, since reports/* would pass over a job that left no report.
      - run: servecheck report reports/l4 reports/h100 --out=report
      - name: Show the verdict
        if: ${{ !cancelled() }}
        run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: servecheck
          path: report

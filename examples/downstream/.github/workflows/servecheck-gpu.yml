# Written by `servecheck init --ci=github`, and yours to change.
# It runs once the repository's variable SERVECHECK_GPU_RUNNER names the label of a runner
# that has a GPU and Docker. It does not run for a pull request from a fork.
name: servecheck-gpu
'on':
  pull_request: {}
permissions:
  contents: read
concurrency:
  group: servecheck-gpu-${{ github.ref }}
  cancel-in-progress: true
jobs:
  gpu:
    if: vars.SERVECHECK_GPU_RUNNER != '' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ${{ vars.SERVECHECK_GPU_RUNNER }}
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
      - run: pip install -r requirements-servecheck.txt
      - name: Gate
        env:
          BASE: HEAD^1
          REPORT: ${{ runner.temp }}/servecheck-report
          RUN: ${{ github.run_id }}
        run: |
          base="$(mktemp -d)"
          trap 'git worktree remove --force "$base"; docker rmi --force "servecheck-gpu:base-$RUN" "servecheck-gpu:change-$RUN"' EXIT
          git worktree add --detach "$base" "$BASE"
          (cd "$base" && docker build . --file=Dockerfile --tag="servecheck-gpu:base-$RUN")
          docker build . --file=Dockerfile --tag="servecheck-gpu:change-$RUN"
          pytest --servecheck --noconftest '--ignore-glob=*' --override-ini=addopts= \
            --servecheck-gpu=require \
            --servecheck-baseline=triton+image:"servecheck-gpu:base-$RUN" \
            --servecheck-target=triton+image:"servecheck-gpu:change-$RUN" \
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
          name: servecheck-gpu
          path: ${{ runner.temp }}/servecheck-report

# Written by `servecheck init --ci=gitlab`, and yours to change.
# It holds a change against its base, on the servers and packages that pyproject.toml names.
# It builds no image, so a change to a Dockerfile is for the job on a GPU.
# That one runs once the variable SERVECHECK_GPU_RUNNER names the tag of a shell runner
# that has a GPU, Docker and Python 3.10 or later.
servecheck-cpu:
  image: python:3.11
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes:
        - models
        - models/**/*
        - pyproject.toml
        - requirements-servecheck.txt
        - .gitlab/servecheck.yml
  interruptible: true
  timeout: 90 minutes
  variables:
    GIT_DEPTH: '0'
    PIP_CACHE_DIR: $CI_PROJECT_DIR/.servecheck/pip
    SERVECHECK_CACHE_DIR: $CI_PROJECT_DIR/.servecheck/cache
    REPORT: $CI_PROJECT_DIR/servecheck-report
  cache:
    key:
      prefix: servecheck-cpu
      files:
        - requirements-servecheck.txt
    paths:
      - .servecheck/pip
      - .servecheck/cache/entries
  before_script:
    - rm -rf servecheck-report
    - python3 -m venv .servecheck/venv
    - . .servecheck/venv/bin/activate
    - pip install -r requirements-servecheck.txt
  script:
    - BASE="${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
    - |-
      pytest --servecheck --noconftest '--ignore-glob=*' --override-ini=addopts= \
        --servecheck-only=model \
        --servecheck-target=triton+local:2.51 \
        --servecheck-baseline-models="git:$BASE" \
        --servecheck-report="$REPORT" --junitxml="$REPORT/junit.xml"
  after_script:
    - cat servecheck-report/summary.md
  artifacts:
    when: always
    expose_as: servecheck cpu
    paths:
      - servecheck-report/
    reports:
      junit: servecheck-report/junit.xml
servecheck-gpu:
  tags:
    - $SERVECHECK_GPU_RUNNER
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $SERVECHECK_GPU_RUNNER
  interruptible: true
  timeout: 90 minutes
  variables:
    GIT_DEPTH: '0'
    RUN: $CI_JOB_ID
    PIP_CACHE_DIR: $CI_PROJECT_DIR/.servecheck/pip
    SERVECHECK_CACHE_DIR: $CI_PROJECT_DIR/.servecheck/cache
    REPORT: $CI_PROJECT_DIR/servecheck-report
  cache:
    key:
      prefix: servecheck-gpu
      files:
        - requirements-servecheck.txt
    paths:
      - .servecheck/pip
      - .servecheck/cache/entries
  before_script:
    - rm -rf servecheck-report
    - python3 -m venv .servecheck/venv
    - . .servecheck/venv/bin/activate
    - pip install -r requirements-servecheck.txt
  script:
    - BASE="${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
    - base="$(mktemp -d)"
    - trap 'git worktree remove --force "$base"; docker rmi --force "servecheck-gpu:base-$RUN" "servecheck-gpu:change-$RUN"' EXIT
    - git worktree add --detach "$base" "$BASE"
    - (cd "$base" && docker build . --file=Dockerfile --tag="servecheck-gpu:base-$RUN")
    - docker build . --file=Dockerfile --tag="servecheck-gpu:change-$RUN"
    - |-
      pytest --servecheck --noconftest '--ignore-glob=*' --override-ini=addopts= \
        --servecheck-gpu=require \
        --servecheck-baseline=triton+image:"servecheck-gpu:base-$RUN" \
        --servecheck-target=triton+image:"servecheck-gpu:change-$RUN" \
        --servecheck-baseline-models="git:$BASE" \
        --servecheck-report="$REPORT" --junitxml="$REPORT/junit.xml"
  after_script:
    - cat servecheck-report/summary.md
  artifacts:
    when: always
    expose_as: servecheck gpu
    paths:
      - servecheck-report/
    reports:
      junit: servecheck-report/junit.xml

include:
  - local: .gitlab/servecheck.yml

# The GPU runners use the shell executor, and have Docker and Python 3.10 or later.
default:
  before_script:
    # A runner may keep its workspace, and no job must publish an earlier one's verdict.
    - rm -rf "$REPORT_FOLDER"
    - python3 -m venv .venv
    - . .venv/bin/activate
    - pip install -r requirements-servecheck.txt

# Checks the image on each kind of GPU, and merges the reports.
check:
  parallel:
    matrix:
      - GPU: [l4, h100]
  tags: [$GPU]
  variables:
    REPORT_FOLDER: reports
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - docker build --target=server --tag=model-server:nightly .
    - >-
      pytest --servecheck --servecheck-gpu=require
      --servecheck-target="$GPU" --servecheck-report="reports/$GPU"
  artifacts:
    when: always
    paths: [reports]

merge:
  stage: .post
  image: python:3.11
  variables:
    REPORT_FOLDER: report
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
      when: always
  script:
    # Each is named, since reports/* would pass over a job that left no report.
    - servecheck report reports/l4 reports/h100 --out=report
  artifacts:
    when: always
    paths: [report]

ARG RELEASE=24.10

FROM nvcr.io/nvidia/tritonserver:${RELEASE}-py3 AS server
COPY models /app/models
CMD ["tritonserver", "--model-repository=/app/models"]

# For kubernetes/job.yaml. In an environment of its own, servecheck leaves the server's NumPy alone.
FROM server AS checks
WORKDIR /app
COPY pyproject.toml requirements-servecheck.txt ./
COPY vendor vendor
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv \
    && python3 -m venv /opt/servecheck \
    && /opt/servecheck/bin/pip install -r requirements-servecheck.txt

# What a build gives that names no stage.
FROM server

# A Prefect worker that carries out a project's runs. Copy this file and .dockerignore beside your retrainer.yaml.
#
#   docker build --tag retrainer-worker .
#   docker run --env-file worker.env retrainer-worker
#
# docs/production.md lists the variables. No secret belongs in the image.
FROM python:3.11-slim AS project
# In a stage of its own, so that no layer of the image holds these, even if .dockerignore was left behind.
COPY . /project
RUN find /project -depth \( -name '*.env' -o -name '.env.*' -o -name '.envrc' -o -name '*.pem' -o -name '*.pfx' \
    -o -name '*.key' -o -name '.azure' -o -name '.prefect' -o -name '.retrainer*' -o -name '.git' \) -exec rm -rf {} +

FROM python:3.11-slim

ENV PYTHONUNBUFFERED=1 \
    PIP_NO_CACHE_DIR=1 \
    MLFLOW_DISABLE_TELEMETRY=true \
    RETRAINER_HOME=/home/worker/state \
    WORK_POOL=ml-workers

# For a requirement that names a git repository.
RUN apt-get update && apt-get install --yes --no-install-recommends git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 worker \
    && install --directory --owner worker "$RETRAINER_HOME"

# requirements.txt names retrainer. It comes first, so that a change to the spec installs nothing.
WORKDIR /project
COPY requirements.txt ./
RUN pip install --requirement requirements.txt
COPY --from=project --chown=worker /project ./

USER 1000
# exec, so that the worker gets the signal that stops the container.
CMD ["sh", "-c", "exec prefect worker start --type process --pool \"$WORK_POOL\" --install-policy never"]

# One image for the Prefect server and worker, and for the Dask scheduler and workers.
# From the project's root: docker build -f deploy/Dockerfile -t gabormark:0.2.0 .
FROM python:3.14-slim-trixie AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY pipeline pipeline
COPY flows flows
RUN python -m venv /opt/gabormark \
    && /opt/gabormark/bin/pip install --no-cache-dir --constraint requirements.lock .

FROM python:3.14-slim-trixie
RUN useradd --create-home --uid 10001 gabormark && install -d -o gabormark /var/lib/prefect
COPY --from=build /opt/gabormark /opt/gabormark
ENV PATH=/opt/gabormark/bin:$PATH \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/home/gabormark/prefect-ui
USER 10001
WORKDIR /home/gabormark
CMD ["gabormark", "--help"]

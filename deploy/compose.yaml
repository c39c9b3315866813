# One machine: Prefect, Dask and S3. Copy .env.example to .env, fill it in, then: docker compose up --build
name: gabormark

x-gabormark: &gabormark
  image: gabormark:0.2.0
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?Set it in .env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?Set it in .env}

x-s3-client: &s3-client
  <<: *s3-keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

x-prefect-client: &prefect-client
  PREFECT_API_URL: http://prefect-server:4200/api
  PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?Set it in .env}
  GABORMARK_CATALOG: /etc/gabormark/data_catalog.yaml
  DASK_SCHEDULER: tcp://dask-scheduler:8786

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 20

  prefect-server:
    <<: *gabormark
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      # A running job's place is held by a lease. Were that lost in a restart, the job would never run again.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_HOME: /var/lib/prefect
    volumes: ["prefect:/var/lib/prefect"]
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 30

  # Publishes the catalog's jobs and ends. After editing the catalog: docker compose up publish
  publish:
    <<: *gabormark
    command: [gabormark-flows, deploy, --pool, gabormark]
    restart: "no"
    environment: *prefect-client
    volumes: ["./data_catalog.yaml:/etc/gabormark/data_catalog.yaml:ro"]
    depends_on:
      prefect-server: {condition: service_healthy}

  prefect-worker:
    <<: *gabormark
    command: [prefect, worker, start, --pool, gabormark, --type, process, --install-policy, never]
    environment:
      <<: [*prefect-client, *s3-client]
    volumes: ["./data_catalog.yaml:/etc/gabormark/data_catalog.yaml:ro"]
    depends_on:
      publish: {condition: service_completed_successfully}

  # Dask runs any code that it is sent, so its ports stay inside the stack's network.
  dask-scheduler:
    <<: *gabormark
    command: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard, --dashboard-address, "127.0.0.1:0"]

  dask-worker:
    <<: *gabormark
    command: [dask, worker, "tcp://dask-scheduler:8786", --nworkers, "1", --nthreads, "1",
              --no-dashboard, --dashboard-address, "127.0.0.1:0"]
    environment: *s3-client
    scale: 2
    depends_on: [dask-scheduler]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port asks for keys, so the server's other parts stay on its own loopback.
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -master.telemetry=false,
              -s3, -s3.ip.bind=0.0.0.0, -s3.port=8333, -s3.port.iceberg=0,
              -master.volumeSizeLimitMB=1024, -volume.max=0]
    environment: *s3-keys
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]

volumes:
  postgres:
  prefect:
  s3:

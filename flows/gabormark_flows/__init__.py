"""Prefect flows over gabormark's jobs. The flows themselves are in `gabormark_flows.flows`."""

import os

# Prefect reads these when it is imported, and the processes that it starts inherit them.
_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    # A temporary server, for runs with no PREFECT_API_URL. It is slow to make its database the first
    # time, and no web page may call it.
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "http://127.0.0.1:4200",
}
for _name, _value in _DEFAULTS.items():
    os.environ.setdefault(_name, _value)

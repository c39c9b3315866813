"""Telling Prefect which cameras are in trouble, so that an automation can tell a person."""

from prefect.events import emit_event

from gabormark.data.results.results import open_results
from gabormark.report.health.check import check_health
from gabormark.report.text import camera_name

EVENT = "gabormark.camera.trouble"


def announce_troubles(results: str) -> list[str]:
    """Emit an event for each camera in trouble, and return their lines."""
    health = check_health(open_results(results), store=True)
    troubles = health.troubles if health else ()
    for trouble in troubles:
        resource = {
            "prefect.resource.id": f"gabormark.camera.{trouble.camera or 'unknown'}",
            "prefect.resource.name": camera_name(trouble.camera),
            "gabormark.kind": trouble.kind,
            "gabormark.results": results,
        }
        emit_event(EVENT, resource, payload={"message": str(trouble), "since": trouble.since.isoformat()})
    return list(map(str, troubles))

"""Telling Prefect which cameras are in trouble, so that an automation can tell a person."""

from prefect.events import emit_event

from gabormark.data.results.results import open_results
from gabormark.report.health.check import check_health

EVENT = "gabormark.camera.trouble"


def announce_troubles(results: str) -> list[str]:
    """Emit an event for each camera in trouble, and return their lines."""
    health = check_health(open_results(results), store=True)
    for trouble in health.troubles if health else ():
        resource = {
            "prefect.resource.id": f"gabormark.camera.{trouble.camera or 'unknown'}",
            "prefect.resource.name": trouble.camera or "(unknown)",
            "gabormark.kind": trouble.kind,
            "gabormark.results": results,
        }
        emit_event(EVENT, resource, payload={"message": str(trouble), "since": trouble.since.isoformat()})
    return list(map(str, health.troubles)) if health else []

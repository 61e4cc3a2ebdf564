"""Drives a federation with py-tes, and validates its replies against the TES specification."""

import os
import sys
from pathlib import Path
from typing import Any

import jsonschema
import referencing.jsonschema
import requests
import tes
import yaml

URL, TOKEN = os.environ["GRIDMOOT_URL"], os.environ["GRIDMOOT_TOKEN"]


def run_tasks(shared: Path) -> tuple[str, str]:
    """The ids of a task that completed and of one that was cancelled."""
    client = tes.HTTPClient(URL, token=TOKEN)
    assert client.get_service_info().type["artifact"] == "tes"
    sort = tes.Executor(image="alpine", command=["sort", "/in/a"], stdout="/v/a")
    copy = tes.Executor(image="ubuntu", command=["tee", "/out/a"], stdin="/v/a")
    task = tes.Task(
        name="py",
        tags={"by": "py"},
        resources=tes.Resources(cpu_cores=1, ram_gb=0.5),
        volumes=["/v"],
        inputs=[tes.Input(path="/in/a", content="b\na\n")],
        outputs=[tes.Output(path="/out/a", url=f"file://{shared}/a")],
        executors=[sort, copy],
    )
    made = client.create_task(task)
    assert client.wait(made, timeout=120).state == "COMPLETE"
    printed = client.get_task(made, "FULL").logs[0].logs[1].stdout
    assert printed == (shared / "a").read_text() == "a\nb\n"

    sleep = tes.Executor(image="alpine", command=["sleep", "600"])
    slow = client.create_task(tes.Task(executors=[sleep]))
    client.cancel_task(slow)
    assert client.wait(slow, timeout=120).state == "CANCELED"

    first = client.list_tasks("BASIC", page_size=1)
    second = client.list_tasks("FULL", 1, first.next_page_token)
    assert [first.tasks[0].id, second.tasks[0].id] == [slow, made]
    return made, slow


def validate(specs: Path, tasks: tuple[str, str]) -> None:
    """Leaves the MINIMAL view out: the specification both requires and forbids executors there."""

    def resource(name: str) -> Any:
        document = yaml.safe_load((specs / name).read_text())
        return referencing.jsonschema.DRAFT4.create_resource(document)

    registry = referencing.Registry(retrieve=lambda _: resource("service-info-1.0.0.yaml"))
    registry = registry.with_resource("urn:tes", resource("tes-1.1.0.openapi.yaml"))
    replies = {"service-info": "tesServiceInfo", "tasks?view=BASIC": "tesListTasksResponse"}
    replies |= {f"tasks/{task}?view=FULL": "tesTask" for task in tasks}
    for route, schema in replies.items():
        headers = {"Authorization": f"Bearer {TOKEN}"}
        reply = requests.get(f"{URL}/ga4gh/tes/v1/{route}", headers=headers, timeout=60).json()
        reference = {"$ref": f"urn:tes#/components/schemas/{schema}"}
        jsonschema.Draft4Validator(reference, registry=registry).validate(reply)


if __name__ == "__main__":
    ran = run_tasks(Path(sys.argv[1]))
    if data := os.environ.get("GRIDMOOT_TEST_DATA"):
        validate(Path(data) / "specs", ran)
    else:
        print("skipped, as it needs GRIDMOOT_TEST_DATA: validation against the specification")

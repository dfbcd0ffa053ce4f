"""The Grafana dashboards, against Grafana's own types and the real Prometheus."""

import json
import re
import subprocess

import pytest
from harness import REPOSITORY, neighbour, wait_for
from monitoring import Prometheus

DASHBOARDS = sorted((REPOSITORY / "deploy/grafana").glob("*.json"))
MODULES = REPOSITORY / ".tools/grafana/node_modules"


def test_the_dashboards_fit_grafanas_schema(scratch):
    if not MODULES.exists():
        pytest.skip("needs @grafana/schema")
    (scratch / "node_modules").symlink_to(MODULES)
    texts = {path.stem: path.read_text() for path in DASHBOARDS}
    texts["misspelt"] = texts["gpukeel-node"].replace('"gridPos"', '"gridPosition"', 1)
    for name, text in texts.items():
        # JSON has no enums, so each of the schema's stands for its values.
        (scratch / f"{name}.ts").write_text(
            "import type { Dashboard } from '@grafana/schema';\n"
            "type Json<T> = T extends string ? `${T}` : T extends object\n"
            "    ? { [K in keyof T]: Json<T[K]> } : T;\n"
            f"export const dashboard: Json<Dashboard> = {text};\n"
        )
    command = [neighbour("node"), MODULES / "typescript/bin/tsc", "--noEmit", "--strict"]
    command += ["--skipLibCheck", "--moduleResolution", "bundler", "--module", "esnext"]
    command += ["--lib", "es2020", *(f"{name}.ts" for name in texts)]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
    assert set(re.findall(r"^(\S+)\.ts\(", done.stdout, re.MULTILINE)) == {"misspelt"}, done.stdout


def queries(variables):
    """Each (expression, the labels that its legend shows)."""
    for path in DASHBOARDS:
        for panel in json.loads(path.read_text())["panels"]:
            assert panel["type"] in ("stat", "table", "timeseries", "state-timeline")
            for target in panel["targets"]:
                expression = re.sub(r"\$(\w+)", lambda match: variables[match[1]], target["expr"])
                yield expression, set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))


def test_every_query_has_data_on_a_node_where_everything_happens(scratch, node):
    node.configure("repair-drift = off\n[group all]\necc = off")
    node.sim("load", 90)
    for fault in (
        ("throttle", "power-brake", "--gpu", 1),
        ("throttle", "thermal", "--gpu", 2),
        ("hot", "--gpu", 3),
        ("ecc-corrected", "--rate", 5, "--gpu", 4),
        ("replays", "--rate", 5, "--gpu", 4),
        ("nvlink-errors", "replay", "--rate", 5, "--gpu", 4),
    ):
        node.sim("fault", *fault)
    agent, gone = node.start(), "127.0.0.1:0"
    variables = {"instance": agent.address, "job": "gpukeel", "__rate_interval": "1m"}
    waiting = list(queries(variables))
    assert len(waiting) > 40

    def all_answered():
        for expression, legend in list(waiting):
            results = prometheus.series(expression)
            if results and all(legend <= labels.keys() for labels, _ in results):
                waiting.remove((expression, legend))
        return not waiting

    with Prometheus(scratch, agent.address, gone) as prometheus:
        prometheus.wait_values("sum(gpukeel_gpu_ecc_uncorrected_errors_total)", [0])
        node.sim("fault", "ecc-uncorrected", "--gpu", 5)
        wait_for(all_answered, lambda: waiting)

        for path in DASHBOARDS:
            chooser = json.loads(path.read_text())["templating"]["list"][-1]
            metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", chooser["query"]).groups()
            values = prometheus.get(f"/api/v1/label/{label}/values", **{"match[]": metric})["data"]
            assert values == [variables[chooser["name"]]]

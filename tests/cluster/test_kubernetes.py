"""The KubeRay manifest and its image, as far as they can be checked without a Kubernetes cluster."""

import re
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml

from featurenet_dist.cli.main import build_parser

ROOT = Path(__file__).parents[2]
KUBERNETES = "1.33"


def record(required, optional=()):
    properties = required | dict(optional)
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


OBJECT, TEXT, COUNT = {"type": "object"}, {"type": "string"}, {"type": "integer", "minimum": 0}
GROUP = {"template": OBJECT, "rayStartParams": {"type": "object", "additionalProperties": TEXT}}
WORKERS = record(GROUP | {"groupName": TEXT, "minReplicas": COUNT, "maxReplicas": COUNT}, {"replicas": COUNT})
#: The fields of KubeRay's ray.io/v1 RayCluster (raycluster_types.go) that lie outside its pod templates.
RAY_CLUSTER = record(
    {
        "apiVersion": {"const": "ray.io/v1"},
        "kind": {"const": "RayCluster"},
        "metadata": OBJECT,
        "spec": record({"headGroupSpec": record(GROUP)}, {"workerGroupSpecs": {"type": "array", "items": WORKERS}}),
    }
)


@pytest.fixture
def manifest():
    return yaml.safe_load((ROOT / "cluster/kubernetes/raycluster.yaml").read_text())


def templates(manifest):
    return [group["template"] for group in (manifest["spec"]["headGroupSpec"], *manifest["spec"]["workerGroupSpecs"])]


def validate(manifest):
    jsonschema.validate(manifest, RAY_CLUSTER)
    for template in templates(manifest):
        pod = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": manifest["metadata"], "template": template}
        kubernetes_validate.validate(pod, KUBERNETES, strict=True)


def test_the_manifest_is_valid_and_a_misspelt_one_is_not(manifest):
    validate(manifest)
    templates(manifest)[1]["spec"]["containers"][0]["volumeMount"] = []
    with pytest.raises(kubernetes_validate.ValidationError):
        validate(manifest)


def test_pods_run_a_valid_featurenet_node_command(manifest):
    assert manifest["metadata"]["annotations"]["ray.io/overwrite-container-cmd"] == "true"
    containers = [template["spec"]["containers"][0] for template in templates(manifest)]
    assert [container["command"] for container in containers] == [["featurenet", "node"]] * 2
    head, worker = (build_parser("node").parse_args(["node", *container["args"]]) for container in containers)
    assert (head.join, worker.join) == (None, f"{manifest['metadata']['name']}-head-svc")
    assert {port["containerPort"] for port in containers[0]["ports"]} == {head.dask_port, head.ray_port}


def test_the_image_copies_files_that_exist():
    lines = re.findall(r"^COPY (.+) \S+$", (ROOT / "cluster/kubernetes/Dockerfile").read_text(), re.MULTILINE)
    sources = " ".join(lines).split()
    assert "featurenet_dist" in sources
    assert [source for source in sources if not (ROOT / source).exists()] == []

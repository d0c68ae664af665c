"""Holds seeded manifests' ConfigMaps and pod templates against Kubernetes' strict schemas."""

import random
import subprocess
import tempfile
from pathlib import Path

import kubernetes_validate
import yaml
from check import EXPORTS, PROGRAM, draw_question

KUBERNETES = "1.34"


def main() -> None:
    draw = random.Random(0)
    passed = 0
    while passed < EXPORTS:
        engine = ["sglang", "vllm", "trtllm"][passed % 3]
        options = f"--engine {engine} --isl 512 --osl 8 --concurrency 8 --requests 8 --export-format dynamo"
        with tempfile.TemporaryDirectory() as folder:
            command = [PROGRAM, "estimate", *draw_question(draw), *options.split(), "--export", folder]
            answer = subprocess.run(command, capture_output=True, text=True)
            if answer.returncode == 3:
                continue
            assert answer.returncode == 0, answer.stderr
            documents = list(yaml.safe_load_all((Path(folder) / "deploy.yaml").read_text()))
        pods = [each["podTemplate"] for each in documents[-1]["spec"]["components"]]
        objects = [each for each in documents if each["kind"] == "ConfigMap"]
        objects += [{"apiVersion": "v1", "kind": "PodTemplate", "template": pod} for pod in pods]
        for each in objects:
            kubernetes_validate.validate(each, KUBERNETES, strict=True)
        passed += 1
    print(f"manifests: {passed} passed, 0 failed")


if __name__ == "__main__":
    main()

"""Installs the chart on the cluster that `node` has started, and tests it through helm, kubectl and the CLI."""

import json
import subprocess
import time
from pathlib import Path

import device_plugin

ROOT = Path(__file__).resolve().parents[2]
CHART_DIRECTORY = ROOT / "deploy/helm/benchfleet"
IMAGE_PREFIX = "localhost/benchfleet-test"
EXAMPLES_DIRECTORY = "/usr/local/share/benchfleet/examples"
AGENT_SELECTOR = "app.kubernetes.io/component=agent-opencl"
PROBE_WORKLOAD = 'name = "latency"\nkind = "probe"\nprobe = "enqueue-latency"\nproblems = [{ case = "single" }]\n'
SCHEDULE = {"cron": "* * * * *", "workloads": ["latency"], "selector": {"rack": "7"}, "labels": {"by": "it's $helm"}}
VALUES = {
    "image": {"prefix": IMAGE_PREFIX, "tag": "latest", "pullPolicy": "Never"},
    "postgres": {"image": f"{IMAGE_PREFIX}/postgres:latest", "storage": "1Gi"},
    "coordinator": {"extraArgs": ["--lease-timeout", "10s"]},
    "pools": {"opencl": {"enabled": True, "allowCommands": True}},
}
DEDICATED_LABELS = {"benchfleet/dedicated": "true"}
AMD_LABELS, NVIDIA_LABELS = {"feature.node.kubernetes.io/amd-gpu": "true"}, {"nvidia.com/gpu.present": "true"}


def run_command(*arguments, stdin=None):
    process = subprocess.run(list(map(str, arguments)), input=stdin, capture_output=True, text=True, check=False)
    if process.returncode:
        raise RuntimeError(f"{arguments} exited with {process.returncode}: {process.stdout}{process.stderr}")
    return process.stdout


def wait_until(description, condition):
    deadline, last_result = time.monotonic() + 240, None
    while time.monotonic() < deadline:
        try:
            if last_result := condition():
                print(f"ok: {description}", flush=True)
                return last_result
        except RuntimeError as error:
            last_result = error
        time.sleep(0.5)
    raise AssertionError(f"timed out waiting until {description}; last result: {last_result}")


def create_resource(kind, name, labels=None, **fields):
    manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": labels}} | fields
    run_command("kubectl", "create", "-f", "-", stdin=json.dumps(manifest))


def get_resource(*arguments):
    return json.loads(run_command("kubectl", "get", *arguments, "-o", "json"))


def deploy_chart(**overrides):
    run_command(
        "helm", "upgrade", "--install", "benchfleet", CHART_DIRECTORY, "-f", "-", stdin=json.dumps(VALUES | overrides)
    )
    run_command("kubectl", "rollout", "status", "deploy/benchfleet", "--timeout", "240s")


def run_benchfleet(*arguments):
    return json.loads(run_command("kubectl", "exec", "deploy/benchfleet", "--", "benchfleet", "--json", *arguments))


def find_online_device():
    return next(
        (
            device
            for device in run_benchfleet("devices")["devices"]
            if device["online"] and "opencl" in device["stacks"]
        ),
        None,
    )


def count_measurements():
    return {workload["name"]: workload["measurements"] for workload in run_benchfleet("workloads")["workloads"]}.get(
        "gemm", 0
    )


def count_workers():
    commands = (path.read_bytes() for path in Path("/proc").glob("[0-9]*/cmdline") if path.exists())
    return sum(command.startswith(b"benchfleet\0worker") for command in commands)


def wait_for_run(run):
    return wait_until(
        f"run {run} has ended", lambda: (result := run_benchfleet("runs", run))["state"] != "running" and result
    )


def test_installation():
    Path("volume").mkdir(mode=0o777)
    Path("volume").chmod(0o777)
    volume = {"path": str(Path("volume").resolve())}
    spec = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": volume}
    create_resource("PersistentVolume", "data", spec=spec)
    run_command("kubectl", "label", "node", "real", "benchfleet/dedicated=true", "rack=7")
    deploy_chart(workloads={"latency.toml": PROBE_WORKLOAD}, schedules={"often": SCHEDULE})
    assert wait_until("the agent is online", find_online_device)["node"] == "real"
    rejected_process = subprocess.run(
        [
            "kubectl",
            "exec",
            "daemonset/benchfleet-agent-opencl",
            "--",
            "benchfleet",
            "run",
            f"{EXAMPLES_DIRECTORY}/gemm.toml",
        ],
        capture_output=True,
        text=True,
        check=False,
    )
    assert "needs the role submit" in rejected_process.stderr, rejected_process


def test_declared_schedule_fires():
    run = wait_until("the schedule has fired", lambda: run_benchfleet("runs")["runs"])[-1]["run"]
    result = wait_for_run(run)
    assert (result["state"], result["labels"], len(result["probes"])) == ("done", SCHEDULE["labels"], 1), result


def test_run_completes_after_pod_deletion():
    run = run_benchfleet("run", f"{EXAMPLES_DIRECTORY}/gemm.toml", "--budget", "6", "--detach")["run"]
    wait_until("the run has stored a measurement", count_measurements)
    coordinator = get_resource("pods", "-l", "app.kubernetes.io/component=coordinator")["items"][0]["metadata"]["name"]
    agent = get_resource("pods", "-l", AGENT_SELECTOR)["items"][0]["metadata"]["name"]
    assert run_benchfleet("runs", run)["state"] == "running"
    run_command("kubectl", "delete", "pod", coordinator, agent)
    result = wait_for_run(run)
    assert result["state"] == "done" and result["trials"] == {"ok": 18}, result
    assert [pick["check"] for pick in result["picks"]] == ["verified"] * 3, result


def test_data_and_tokens_persist_across_upgrade_and_uninstall():
    def get_persistent_state():
        return get_resource("secret", "benchfleet-tokens")["data"], run_benchfleet("best", "gemm"), count_measurements()

    expected_state = get_persistent_state()
    deploy_chart(coordinator={"extraArgs": ["--lease-timeout", "11s"]})
    wait_until(
        "the schedule removed from the values is deleted", lambda: not run_benchfleet("schedule", "list")["schedules"]
    )
    assert get_persistent_state() == expected_state
    run_command("helm", "uninstall", "benchfleet", "--wait", "--cascade", "foreground")
    deploy_chart()
    assert wait_until("the reinstalled coordinator responds", get_persistent_state) == expected_state


def test_agents_are_scheduled_only_on_labelled_vendor_nodes():
    def make_taints(key):
        return [{"key": key, "effect": "NoSchedule"}]

    for name, labels, taints in [
        ("amd", AMD_LABELS | DEDICATED_LABELS, make_taints("amd.com/gpu")),
        ("nvidia", NVIDIA_LABELS | DEDICATED_LABELS, make_taints("nvidia.com/gpu")),
        ("amd-for-others", AMD_LABELS, []),
        ("amd-being-cleared", AMD_LABELS | DEDICATED_LABELS, make_taints("amd-gpu-driver-upgrade")),
        ("plain", {}, []),
    ]:
        capacity = {"cpu": "8", "memory": "8Gi", "pods": "10", "amd.com/gpu": "8", "nvidia.com/gpu": "8"}
        create_resource(
            "Node", name, labels, spec={"taints": taints}, status={"capacity": capacity, "allocatable": capacity}
        )
        run_command("kubectl", "taint", "node", name, "node.kubernetes.io/not-ready-")

    def list_pod_assignments():
        pods = (pod["spec"] for pod in get_resource("pods")["items"] if pod["spec"].get("nodeName", "real") != "real")
        node_containers = ((pod["nodeName"], pod["containers"][0]) for pod in pods)
        return sorted(
            (node, container["image"].split("/")[-1], *container["resources"].get("limits", ()))
            for node, container in node_containers
        )

    expected = [("amd", "agent-rocm:latest", "amd.com/gpu"), ("nvidia", "agent-cuda:latest", "nvidia.com/gpu")]
    wait_until("only the dedicated vendor nodes have agent pods", lambda: list_pod_assignments() == expected)


def test_shared_mode_releases_device_allocated_to_pod():
    unregister_device = device_plugin.register_device(
        "amd.com/gpu", wait_until("the agent is online", find_online_device)["id"]
    )
    try:
        deploy_chart(pools={"opencl": {"enabled": True, "mode": "shared", "nodeSelector": {"rack": "7"}}})
        run_command("kubectl", "rollout", "status", "daemonset/benchfleet-agent-opencl", "--timeout", "240s")
        previous_count = count_measurements()
        submit_arguments = ("run", f"{EXAMPLES_DIRECTORY}/gemm.toml", "--budget", "12", "--fresh", "--detach")
        run = wait_until("a run is accepted", lambda: run_benchfleet(*submit_arguments))["run"]
        wait_until("the agent measures on the idle device", lambda: count_measurements() > previous_count)
        tenant = {"name": "it", "image": f"{IMAGE_PREFIX}/pause:latest", "imagePullPolicy": "Never"}
        tenant["resources"] = {"limits": {"amd.com/gpu": 1}}
        spec = {"containers": [tenant], "nodeName": "real", "terminationGracePeriodSeconds": 1}
        create_resource("Pod", "tenant", spec=spec)
        wait_until(
            "the agent has released the device",
            lambda: "another pod" in (find_online_device()["reason"] or "") and not count_workers(),
        )
        previous_count = count_measurements()
        time.sleep(5)
        assert (count_measurements(), count_workers(), run_benchfleet("runs", run)["state"]) == (
            previous_count,
            0,
            "running",
        )
        run_command("kubectl", "delete", "pod", "tenant")
        assert wait_for_run(run)["trials"] == {"ok": 36}
    finally:
        unregister_device()


try:
    test_installation()
    test_declared_schedule_fires()
    test_run_completes_after_pod_deletion()
    test_data_and_tokens_persist_across_upgrade_and_uninstall()
    test_shared_mode_releases_device_allocated_to_pod()
    VALUES["pools"] = {}
    deploy_chart()
    test_agents_are_scheduled_only_on_labelled_vendor_nodes()
except Exception:
    logs_command = (
        "kubectl logs -l app.kubernetes.io/name=benchfleet --all-containers --prefix --ignore-errors --tail 15"
    )
    subprocess.run(f"kubectl get pods -o wide; kubectl events --types Warning; {logs_command}", shell=True, check=False)
    raise

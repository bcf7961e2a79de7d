"""Whether a run shows that the GPU checks hold. One in which none of them ran does not."""

from collections import Counter

from pytest_servecheck.conformance.dlpack.frameworks import ON_GPU
from pytest_servecheck.harness.suite import all_rules


def gpu_checks(results):
    rules = {rule.id for rule in all_rules() if "gpu" in rule.needs}
    return [
        each
        for each in results
        if each["rule"] in rules
        or (each["rule"].startswith("dlpack.framework-") and each["case"].startswith(ON_GPU))
    ]


def judge(exit_code, report):
    """`report` is the content of pytest's report.json, or None if there is none."""
    target = report["targets"][0] if report else {}
    stack, checks = target.get("stack", {}), gpu_checks(report["results"] if report else [])
    ran = [each for each in checks if each["outcome"] in ("passed", "known", "failed")]
    problems = []
    if target.get("device") != "gpu":
        problems.append("No server ran on a GPU.")
    elif not (stack.get("gpu") and stack.get("driver")):
        problems.append("The GPU and its driver could not be named.")
    elif not ran:
        problems.append("No check that needs a GPU ran.")
    if exit_code or not (report and report["passed"]):
        problems.append(f"pytest failed, with exit status {exit_code}.")
    return {
        "passed": not problems,
        "problems": problems,
        "server": target.get("version"),
        "stack": stack,
        "gpu_checks": dict(Counter(each["outcome"] for each in checks)),
        "left_out": {
            f"{each['rule']}:{each['case']}".rstrip(":"): each["message"]
            for each in checks
            if each not in ran
        },
    }

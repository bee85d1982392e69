"""An Ansible callback that writes the outcome of a run to the file in GOPF_ANSIBLE_REPORT."""

import json
import os

from ansible.plugins.callback import CallbackBase

MAX_MESSAGE = 4096


def module_of(result):
    return result._task.action.rpartition(".")[2]


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "gopf_report"
    CALLBACK_NEEDS_ENABLED = False

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.path = os.environ.get("GOPF_ANSIBLE_REPORT")
        self.last_failure = {}
        self.requeue_after = ""

    def v2_runner_on_ok(self, result):
        if module_of(result) == "requeue_after":
            self.requeue_after = str(result._result.get("period", ""))

    def v2_runner_on_failed(self, result, ignore_errors=False):
        if ignore_errors:
            return
        items = result._result.get("results") or []
        failed = [item for item in items if isinstance(item, dict) and item.get("failed")]
        unexplained = "the task '%s' failed" % result._task.get_name()
        messages = [str(each.get("msg") or each.get("censored") or unexplained) for each in failed or [result._result]]
        self.last_failure[result._host.get_name()] = "\n".join(messages)[:MAX_MESSAGE]

    def v2_runner_on_unreachable(self, result):
        self.v2_runner_on_failed(result)

    def v2_playbook_on_stats(self, stats):
        # The totals leave out failures that were rescued or ignored.
        failed_hosts = sorted(set(host for counts in (stats.failures, stats.dark) for host in counts if counts[host]))
        with open(self.path, "w", encoding="utf-8") as report:
            json.dump({
                "ok": sum(stats.ok.values()),
                "changed": sum(stats.changed.values()),
                "skipped": sum(stats.skipped.values()),
                "failures": sum(stats.failures.values()) + sum(stats.dark.values()),
                "messages": [self.last_failure.get(host, "a task failed on " + host) for host in failed_hosts],
                "requeueAfter": self.requeue_after,
            }, report)

"""Stands in for the tunnels: the operator's links, straight to the model's agents."""

from debugjob_api.protocol.agent_calls import SET_DESIRED_STATE
from debugjob_api.protocol.peer import Reply
from debugjob_operator.reconciler.reports import read_report
from debugjob_runner.agent.calls.shapes import check_arguments
from tests.operator.world.api_server import copied


class Link:
    def __init__(self, entry, judge, now):
        self.host, self.uid = entry["host"], entry["uid"]
        self.report = self.connection = self.problem = None
        self.silent_seconds = self.standstill_heard_at = 0
        self._judge = judge
        self._heard_at = now
        self._pod = None

    def hear(self, pod, now):
        """A restarted container has a new agent, so the agent serves as the connection."""
        if pod and pod.agent and not pod.agent.is_silent:
            self.connection, self.problem = pod.agent, None
            self.report = read_report(pod.agent.state())
            self._pod, self._heard_at = pod, now
            self._judge.on_heard(pod)
        else:
            self.connection, self.problem = None, "connection refused"
        self.silent_seconds = now - self._heard_at

    async def ask(self, question):
        request = copied(question.request)
        check_arguments(question.call.name, request)
        if question.call is SET_DESIRED_STATE and self.connection.follow(request):
            self._judge.on_start(self._pod)
        return Reply({})


class Links:
    def __init__(self, api, judge, clock):
        self._api = api
        self._judge = judge
        self._clock = clock
        self._links = {}

    def __iter__(self):
        return iter(list(self._links.values()))

    def keep(self, _session, entries):
        self._links = {
            entry["uid"]: self._links.get(entry["uid"]) or Link(entry, self._judge, self._clock.now)
            for entry in entries
        }
        self.hear()

    def hear(self):
        pods = {pod.uid: pod for pod in self._api.pods}
        for uid, link in self._links.items():
            link.hear(pods.get(uid), self._clock.now)

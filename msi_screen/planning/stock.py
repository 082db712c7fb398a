"""Which of an assay's planned results are there, and the storing of the rest."""

from dataclasses import dataclass

from msi_core.outcomes import OUT_OF_MEMORY, Failed
from msi_screen.planning.assay import AssayPlan
from msi_screen.runs.records import AssayResult, Stored
from msi_screen.work.tasks import Drafted

_CHANGED = Failed("it, or a file that it needs, was changed or removed during the run; run again")


@dataclass
class Stock[Result: AssayResult]:
    """Fills `results`, from earlier runs and from workers."""

    plan: AssayPlan[Result]
    results: dict[str, Stored[Result]]
    reused: int = 0
    abandoned: int = 0
    """Inputs that have failed too often to be tried again."""

    def reuse(self, keys: dict[str, str]) -> list[str]:
        """Reuse what can be, and return the IDs that need a worker."""
        wanted = []
        for name, key in keys.items():
            stored, source = self.plan.shelf.reuse(name, key), self.plan.sources[name]
            if stored:
                self.results[name] = stored
            if source.fingerprint is None:
                if stored is None or stored.result.reason != source.fault:
                    self._store(name, Failed(source.fault))
            elif stored is None or not self.plan.is_settled(stored):
                wanted.append(name)
            elif stored.failed:
                self.abandoned += 1
            else:
                self.reused += 1
        return wanted

    def receive(self, name: str, outcome: Drafted[Result] | Failed) -> None:
        """Store a worker's outcome, unless it may be that of another file than the key names."""
        if self.plan.has_changed(name):
            self._store(name, _CHANGED, attempts=0)
        elif outcome == OUT_OF_MEMORY:  # the machine's fault, so the input keeps its attempts
            self._store(name, outcome, attempts=0)
        else:
            self._store(name, outcome)

    def receive_heatmap(self, name: str, drafted: Drafted[Result]) -> None:
        """Store the same result with every tile drawn. A changed slide keeps what it had."""
        if not self.plan.has_changed(name):
            self._store(name, drafted, whole_heatmap=True)

    def _store(self, name: str, outcome: Drafted[Result] | Failed, **facts: object) -> None:
        earlier, provenance = self.results.get(name), self.plan.provenance(name)
        if isinstance(outcome, Failed):
            result, draft = self.plan.failure(outcome.reason), None
        else:
            result, draft = outcome.result, outcome.draft
        usual = {
            "id": name,
            "key": provenance.key,
            "fingerprint": provenance.fingerprint,
            "input_files": self.plan.input_files(name),
            "attempts": earlier.attempts + 1 if earlier and earlier.failed else 1,
            "timeout_s": self.plan.settings.timeout_s,
            "result": result,
        }
        stored = self.plan.shelf.record.model_validate(usual | facts)
        self.results[name] = self.plan.shelf.store(stored, provenance, draft)

"""From a tumour and its normal to a call: read once, check, score, decide, show the evidence."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msi_core.bundle import Bundle
from msi_core.errors import InputError
from msi_core.outcomes import NotAssessable
from msi_core.runtime import Compute
from ngs_msi.architecture import ReadsModel
from ngs_msi.coverage import Coverage, check_coverage, measure_coverage
from ngs_msi.decision import class_without_clonal_loci, classify_lengths, decide
from ngs_msi.encoding import BagEncoder
from ngs_msi.evidence import write_evidence
from ngs_msi.identity import check_identity
from ngs_msi.length_test import LengthTest, run_length_test
from ngs_msi.loci import LociList, read_loci
from ngs_msi.pairing import PairReads, check_files, read_pair
from ngs_msi.processes import Workers
from ngs_msi.result import Call, ReadResult
from ngs_msi.scoring import NetworkScore, Scorer
from ngs_msi.settings import ReadSettings
from ngs_msi.weights import encoding_for

_NO_NORMAL = (
    "No normal was given. Tumour-only input cannot be called, and an unmatched or pooled normal "
    "gives wrong calls; sequence this patient's normal, or test by MMR IHC."
)
_CONSTANT_CHANNEL = NotAssessable(
    "constant_channel",
    "MiMSI's encoding is undefined for these reads (all of one strand, or without any gap); "
    "use the default encoding.",
)


@dataclass(frozen=True)
class Assessment:
    """A result with what it rests on."""

    result: ReadResult
    coverage: Coverage
    length_test: LengthTest
    network: NetworkScore | None


class Caller:
    """Calls any number of pairs with one model, which is loaded once."""

    def __init__(self, bundle: Bundle, settings: ReadSettings, compute: Compute) -> None:
        self.bundle = bundle
        self._model = bundle.spec(ReadsModel)
        encoding = encoding_for(bundle, settings.encoding)
        self.settings = settings.model_copy(update={"encoding": encoding})
        self._compute = compute
        self._like_mimsi = encoding == "mimsi"
        self._scorer: Future[Scorer] | None = None

    def call(
        self,
        tumor: Path,
        normal: Path | None,
        loci: Path | LociList,
        *,
        reference: Path | None = None,
        tumor_percent: float | None = None,
        evidence_dir: Path,
        readers: AbstractContextManager[Workers] | None = None,
    ) -> ReadResult:
        """Call one pair, and write loci.csv, lengths.png and reads.png into `evidence_dir`.

        Raises InputError for files that are refused. Without a normal there is no evidence.
        `readers` read the files (see `read_pair`), and are left before the network needs memory.
        """
        if tumor_percent is not None and not 0 <= tumor_percent <= 100:
            raise InputError(f"the tumour content must be from 0 to 100%, not {tumor_percent}")
        listed = loci if isinstance(loci, LociList) else self.read_loci(loci)
        with readers or nullcontext() as workers:
            if normal is None:
                (file,) = check_files([tumor], reference, workers)
                return self.result("not_assessable", _NO_NORMAL, is_simulated=file.is_simulated)
            pair = self.read(tumor, normal, listed, reference, workers)
        found = self.assess(pair, tumor_percent)
        write_evidence(
            evidence_dir,
            pair,
            found.coverage,
            found.length_test,
            found.network,
            found.result.synthetic,
        )
        return found.result

    def read_loci(self, path: Path) -> LociList:
        """The list, as this caller's encoding takes it."""
        return read_loci(path, like_mimsi=self._like_mimsi)

    def read(
        self,
        tumor: Path,
        normal: Path,
        loci: LociList,
        reference: Path | None,
        workers: Workers | None = None,
    ) -> PairReads:
        """The one pass over the reads. The network is compiled meanwhile."""
        self._loading_scorer()
        return read_pair(
            tumor,
            normal,
            loci,
            reference=reference,
            like_mimsi=self._like_mimsi,
            processes=self._compute.threads,
            workers=workers,
        )

    def assess(self, pair: PairReads, tumor_percent: float | None = None) -> Assessment:
        """Check the pair and, if it passes, score it and decide."""
        coverage = self.coverage(pair)
        test = run_length_test(pair.loci)
        mismatch = check_identity(pair, test)
        outcome = (
            mismatch or check_coverage(coverage, self.settings.min_loci) or self.score(coverage)
        )
        figures: dict[str, Any] = {
            "loci_used": len(coverage.loci),
            "loci_lost": dict(sorted(coverage.lost.items())),
            "reads_dropped": dict(sorted(pair.reads_dropped.items())),
            "tumor_depth": coverage.tumor_depth,
            "normal_depth": coverage.normal_depth,
            "tumor_stutter_percent": test.stutter.percent,
            "normal_stutter_percent": test.stutter.control_percent,
        }
        network = None
        if isinstance(outcome, NotAssessable):
            call: Call = "not_assessable"
            reason = outcome.reason
        else:
            network, interval = outcome, outcome.interval
            rest = class_without_clonal_loci(network.bag, coverage.loci, test, self.settings)
            call, reason = decide(
                interval.network_class,
                rest,
                test,
                tumor_percent,
                self.settings,
                self._model.doubt_of_mss,
            )
            figures |= {"score": interval.score, "ci_low": interval.low, "ci_high": interval.high}
            figures["numeric_path"] = network.numeric_path
        # Against the wrong normal, the length test measures nothing.
        if mismatch is None and test.unstable_percent is not None:
            percent, tested = test.unstable_percent, len(test.loci)
            figures |= {"unstable_percent": percent, "loci_tested": tested}
            figures["shortening_z"] = test.shortening_z
            reason += f" Length test: {percent:.1f}% of {tested} loci unstable."
            if tested >= self.settings.min_loci:
                figures["length_class"] = classify_lengths(percent, self.settings)
        result = self.result(call, reason, is_simulated=pair.is_simulated, **figures)
        return Assessment(result, coverage, test, network)

    def coverage(self, pair: PairReads) -> Coverage:
        """The loci that are deep enough for this model."""
        return measure_coverage(pair, self._model.architecture.reads)

    def score(self, coverage: Coverage) -> NetworkScore | NotAssessable:
        """The network's answer for at least one locus, without any check."""
        encoder = BagEncoder(
            coverage.loci,
            reads=coverage.reads,
            bags=self.settings.resamples,
            seed=self.settings.seed,
            like_mimsi=self._like_mimsi,
        )
        if self._like_mimsi and encoder.has_constant_channel:
            return _CONSTANT_CHANNEL
        return self._loading_scorer().result().score(encoder, self.settings.confidence)

    def result(
        self, call: Call, reason: str, *, is_simulated: bool = False, **figures: Any
    ) -> ReadResult:
        """A result that names this model and its panel, and anything synthetic behind it."""
        if is_simulated:
            reason += " The reads are synthetic (simulated)."
        if self.bundle.manifest.synthetic:
            reason += " The model was trained on synthetic reads."
        return ReadResult(
            call=call,
            reason=reason,
            model=self.bundle.manifest.name,
            panel=self._model.panel,
            encoding=self.settings.encoding,
            synthetic=is_simulated or self.bundle.manifest.synthetic,
            **figures,
        )

    def _loading_scorer(self) -> Future[Scorer]:
        if self._scorer is None:
            loader = ThreadPoolExecutor(1)
            self._scorer = loader.submit(Scorer, self.bundle, self._compute)
            loader.shutdown(wait=False)
        return self._scorer

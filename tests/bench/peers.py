"""The other symbolizers, each with demangling and inlined frames on."""

from pathlib import Path

from bench import measure
from bench.subject import Cost, Subject, median_cost


def llvm_symbolizer(subject: Subject, addresses: Path, stdout: Path | None = None) -> float:
    return measure.seconds(["llvm-symbolizer-19", "-e", subject.binary.path], addresses, stdout)


def addr2line(subject: Subject, addresses: Path, timeout: float) -> float:
    return measure.seconds(["addr2line", "-fiC", "-e", subject.binary.path], addresses,
                           timeout=timeout)


def gsym_conversion(subject: Subject) -> Cost:
    # GNU time measures the peak: a child of this large process would inherit its figure.
    peak = subject.scratch / "peak"
    command: measure.Command = [
        "time", "-f", "%M", "-o", peak, "llvm-gsymutil-19", "--quiet", "--convert",
        subject.binary.path, "--out-file", subject.scratch / "gsym"]
    return median_cost(subject.session.runs,
                       lambda: Cost(measure.seconds(command), int(peak.read_text()) * 1024))


def gsym_file(subject: Subject) -> Path:
    subject.shared(gsym_conversion)
    return subject.scratch / "gsym"


def gsym_lookup(subject: Subject, count: int) -> float:
    listing = subject.listing(subject.binary.sample(count), f" {gsym_file(subject).name}")
    return measure.seconds(["llvm-gsymutil-19", "--addresses-from-stdin"], listing,
                           cwd=subject.scratch)

"""Compare ycsb.c, the lab's replacement for YCSB's client, with YCSB's CoreWorkload."""

import shutil
import subprocess
from collections import Counter

import pytest
from scipy.stats import chi2_contingency

from boot import slow
from jumpswitch.guest import image

RECORD_COUNT, OPERATION_COUNT = 1000, 100_000

# Prints the commands that the Redis binding would send, with values replaced by their lengths.
RECORDER_SOURCE = """
import java.util.*;
import site.ycsb.*;

public class Recorder extends DB {
    static StringBuilder log = new StringBuilder();

    public Status read(String t, String key, Set<String> fields, Map<String, ByteIterator> r) {
        log.append((fields == null ? "HGETALL " : "HMGET ") + key + "\\n");
        return Status.OK;
    }
    public Status update(String t, String key, Map<String, ByteIterator> values) {
        log.append("HMSET " + key);
        new TreeMap<>(values).forEach((f, v) -> log.append(" " + f + " " + v.toString().length()));
        log.append("\\n");
        return Status.OK;
    }
    public Status insert(String t, String key, Map<String, ByteIterator> values) {
        update(t, key, values);
        log.append("ZADD _indices " + key.hashCode() + " " + key + "\\n");
        return Status.OK;
    }
    public Status delete(String t, String key) { throw new Error(); }
    public Status scan(String t, String key, int n, Set<String> fields,
                       Vector<HashMap<String, ByteIterator>> r) { throw new Error(); }

    public static void main(String[] args) throws Exception {
        Properties a = new Properties();
        a.putAll(Map.of("recordcount", args[0], "operationcount", args[1], "readproportion", "0.5",
                        "updateproportion", "0.5", "requestdistribution", "zipfian"));
        site.ycsb.measurements.Measurements.setProperties(a);
        Workload workload = new site.ycsb.workloads.CoreWorkload();
        workload.init(a);
        DB db = new Recorder();
        for (int i = Integer.parseInt(args[0]); i > 0; i--) workload.doInsert(db, null);
        for (int i = Integer.parseInt(args[1]); i > 0; i--) workload.doTransaction(db, null);
        System.out.print(log);
    }
}
"""


def capture_requests(program, *arguments):
    """Run the client and decode its RESP output, with values replaced by their lengths."""
    lines = iter(subprocess.check_output([program, "-p", *map(str, arguments)]).split(b"\r\n")[:-1])
    decoded = []
    for header in lines:
        words = []
        for _ in range(int(header.removeprefix(b"*"))):
            length, word = next(lines), next(lines)
            assert length == b"$%d" % len(word)
            words.append(word.decode())
        if words[0] == "HMSET":
            words[3::2] = [str(len(value)) for value in words[3::2]]
        decoded.append(words)
    return decoded


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("ycsb") / "ycsb"
    image.compile_program(path, image.PROGRAM_DIRECTORY / "ycsb.c", "-lm")
    return path


@pytest.fixture(scope="module")
def client_requests(program):
    return capture_requests(program, "run", RECORD_COUNT, 1, OPERATION_COUNT)


@pytest.fixture(scope="module")
def reference_requests(tmp_path_factory):
    if not (shutil.which("javac") and shutil.which("mvn")):
        pytest.skip("needs a JDK, and Maven to download YCSB")
    directory = tmp_path_factory.mktemp("java")
    options = ["-Dartifact=site.ycsb:core:0.17.0", f"-DoutputDirectory={directory}"]
    subprocess.run(["mvn", "--batch-mode", "dependency:copy", *options], cwd=directory, check=True)
    source = directory / "Recorder.java"
    source.write_text(RECORDER_SOURCE)
    jar = directory / "core-0.17.0.jar"
    command = ["java", "-cp", jar, source, str(RECORD_COUNT), str(OPERATION_COUNT)]
    return [line.split() for line in subprocess.check_output(command, text=True).splitlines()]


@pytest.mark.integration
@slow.SKIP_UNLESS_ENABLED
def test_load_phase_matches_ycsb(program, reference_requests):
    assert (
        capture_requests(program, "load", RECORD_COUNT, 1) == reference_requests[:-OPERATION_COUNT]
    )


@pytest.mark.integration
@slow.SKIP_UNLESS_ENABLED
@pytest.mark.parametrize(
    "get_category",
    [lambda words: (words[0], *words[2:]), lambda words: words[1]],
    ids=["commands and fields", "keys"],
)
def test_request_distribution_matches_ycsb(client_requests, reference_requests, get_category):
    actual, expected = (
        Counter(map(get_category, client_requests)),
        Counter(map(get_category, reference_requests[-OPERATION_COUNT:])),
    )
    table = [(actual[category], expected[category]) for category in actual | expected]
    # YCSB cannot be seeded, so use a significance level that chance will not reach.
    assert chi2_contingency(table).pvalue > 1e-9


def test_seed_determines_requests(program):
    first, repeated, reseeded = (
        capture_requests(program, "run", RECORD_COUNT, seed, 50) for seed in (1, 1, 2)
    )
    assert first == repeated != reseeded


@pytest.mark.parametrize("arguments", [[], ["run", "0", "1", "1"], ["load", "ten", "1"]])
def test_client_rejects_invalid_arguments(program, arguments):
    assert subprocess.run([program, "-p", *arguments], capture_output=True).returncode == 2

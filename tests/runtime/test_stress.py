"""Many threads, forks, Ctrl-C, a full disk and a home that cannot be written."""

import errno
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.shapes import make
from support.tables import customers

import nearkin

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or limits")


@pytest.fixture
def _frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def fitted(kind):
    frame, classes, amounts = customers(3000)
    X = frame if "Auto" in kind else frame[["income", "balance"]].to_numpy()
    y = classes if "Classifier" in kind else amounts
    return lambda: getattr(nearkin, kind)(7).fit(X[:2000], y[:2000]), X[2000:], y[2000:]


@pytest.mark.usefixtures("_frequent_switches")
@pytest.mark.parametrize("kind", ["KNeighborsClassifier", "AutoKNNClassifier", "AutoKNNRegressor"])
def test_sixteen_threads_on_one_new_model(kind):
    made, Q, _ = fitted(kind)

    def ask(model, turn):
        rows = Q[turn : turn + (1, 9, 900)[turn % 3]]
        spread = model.predict_proba if "Classifier" in kind else model.predict_interval
        return model.predict(rows).tolist(), spread(rows).tolist(), str(model.explain(rows[:1]))

    alone, shared = made(), made()
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(ask, [shared] * 48, range(48)))
    assert answers == [ask(alone, turn) for turn in range(48)]


@pytest.mark.usefixtures("_frequent_switches")
@pytest.mark.parametrize(
    "kind", ["KNeighborsClassifier", "KNeighborsRegressor", "AutoKNNClassifier"]
)
def test_sixteen_threads_add_rows_and_predict(kind):
    """No row is lost, and each is found with its own target, though classes are renumbered."""
    made, X, _ = fitted(kind)
    model = made().set_params(n_neighbors=1, weights="distance")
    model = model.fit(X[100:], np.arange(900) % 3 + 1000)

    def work(turn):
        model.partial_fit(X[turn : turn + 1], [100 - turn])
        return [model.predict(X[turn : turn + 1]).item() for _ in range(3)]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(work, range(64))) == [[100 - turn] * 3 for turn in range(64)]
    assert model.n_samples_fit_ == 964


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_another_thread_builds_an_engine():
    X, Q = make("normal", 100_000, 300, 20)
    expected, latest, done = nearkin.Index(X).query(Q, 3), [nearkin.Index(X)], threading.Event()

    def build():
        while not done.is_set():
            latest[0] = nearkin.Index(X)
            latest[0].query(Q, 3)

    def check():
        np.testing.assert_array_equal(latest[0].query(Q, 3), expected)

    (builder := threading.Thread(target=build)).start()
    try:
        for _ in range(10):
            (child := multiprocessing.get_context("fork").Process(target=check)).start()
            child.join(30)
            child.kill()
            assert child.exitcode == 0
    finally:
        done.set()
        builder.join()


INTERRUPTED = """
import signal, numpy as np, nearkin
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(200_000, 64))
index = nearkin.Index(X, p=0.5)
before = index.query(X[:20], 3)
try:
    print(flush=True)
    index.query(None, 3)  # for many minutes
except KeyboardInterrupt:
    print(np.array_equal(index.query(X[:20], 3), before))
"""


@posix
def test_ctrl_c_ends_a_search_and_leaves_the_index_whole():
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            threading.Event().wait(0.5)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == b"True\n"
        finally:
            process.kill()


@pytest.fixture
def command(tmp_path):
    frame, classes, _ = customers(300)
    frame.assign(plan=classes).to_csv(tmp_path / "t.csv", index=False)

    def run(words, **options):
        program = [sys.executable, "-m", "nearkin", *words.split(), "-t", "plan", "-k", "3"]
        return subprocess.run(program, cwd=tmp_path, capture_output=True, text=True, **options)

    return run


@posix
@pytest.mark.parametrize(
    "words",
    [
        *(f"predict t.csv t.csv -o out.{kind}" for kind in ("csv.gz", "xlsx", "parquet")),
        "fit t.csv -o out.nearkin",
    ],
)
def test_a_full_disk_is_one_line_and_loses_nothing(command, tmp_path, words):
    import resource

    (old := tmp_path / words.split()[-1]).write_text("old")
    done = command(
        words,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    assert (done.returncode, done.stderr) == (
        1,
        f"nearkin: {old.name}: {os.strerror(errno.EFBIG)}\n",
    )
    assert (old.read_text(), set(os.listdir(tmp_path))) == ("old", {"t.csv", old.name})


def test_a_home_that_cannot_be_written(command, tmp_path):
    home = str(tmp_path / "t.csv")  # a file in the way stops even root, unlike permissions
    settings = {key: value for key, value in os.environ.items() if key[:3] not in ("XDG", "MPL")}
    done = command("report t.csv", env=settings | {"HOME": home})
    assert (done.returncode, done.stderr.splitlines()[-1]) == (0, "Wrote report.html.")
    assert "Traceback" not in done.stderr

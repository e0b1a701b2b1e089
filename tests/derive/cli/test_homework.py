import csv
import io
import json
from pathlib import Path

ANSWERS = {
    "=1+1.txt": b"X'*(X*theta - y)",
    "a/answer.txt": "\ufeffr = X*θ − y\r\n∇J = X'*r + λ*θ\r\n".encode(),
    "binary.docx": b"PK\x03\x04\xff\xfe",
    "empty.txt": b"",
    "typo.txt": b"X'*(X*theta - ",
    ".DS_Store": b"\0",
}
STATUSES = ["incorrect", "correct", "unreadable", "unreadable", "unreadable"]

FUNCTIONS = """
import os

def correct(theta, X, y, lambda_):
    return X.T @ (X @ theta - y) + lambda_ * theta

def incorrect(theta, X, y):
    return X.T @ (X @ theta - y)

def exit_process(X, y, lambda_):
    os._exit(0)

def loop_forever(X, y, lambda_):
    while True:
        pass
"""


def test_a_directory_is_graded_to_json_and_csv(derive):
    for name, content in ANSWERS.items():
        path = Path("answers", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    records = json.loads(derive("grade", "ridge", "--answers", "answers").stdout)
    assert [(r["file"], r["status"]) for r in records] == list(zip(ANSWERS, STATUSES, strict=False))
    output = derive("grade", "ridge", "--answers", "answers", "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(output)))
    assert [row["status"] for row in rows] == STATUSES
    assert rows[0]["file"] == "'=1+1.txt" and "lambda*theta" in rows[0]["message"]


def test_each_function_runs_in_its_own_process(derive):
    Path("student.py").write_text(FUNCTIONS)
    options = ["--solver", "student.py:exit_process"]
    for name in ("correct", "incorrect", "missing"):
        options += ["--gradient", f"student.py:{name}"]
    output = " ".join(derive("verify", "ridge", *options, status=1).stdout.split())
    assert "FAILED student.py:exit_process Its process exited with status 0" in output
    assert "passed student.py:correct" in output and "FAILED student.py:incorrect" in output
    assert "inconclusive student.py:missing" in output


def test_an_endless_loop_times_out(derive):
    Path("student.py").write_text(FUNCTIONS)
    options = "--solver", "student.py:loop_forever", "--timeout", "2"
    assert "did not finish in 2 s" in derive("verify", "ridge", *options, status=1).stdout

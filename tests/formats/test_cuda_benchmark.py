"""The GPU benchmark's own logic, on the CPU."""

import torch

from benchmarks import cuda

ON_CPU = ["--device", "cpu", "--longest", "16", "--program", "dyck1"]


def test_it_skips_without_a_gpu(capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert cuda.main([]) == 0 and capsys.readouterr().out.startswith("skipped")


def test_it_sees_float16_fail_outside_the_proof(capsys):
    assert cuda.main(ON_CPU) == 0
    rows = [row for row in capsys.readouterr().out.splitlines() if " eager " in row]
    assert all(row.endswith("right to 16") for row in rows if "proved to" in row)
    assert [row.endswith("wrong at 16") for row in rows if " float16" in row] == [True, True]


def test_a_wrong_answer_within_the_proof_fails_it(monkeypatch):
    monkeypatch.setattr(cuda, "answers", lambda llama, ids, cached: ids[:, 1:])
    assert cuda.main(ON_CPU) == 1

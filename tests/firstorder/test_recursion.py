import sys

from tallyformer import firstorder as fo
from tallyformer.firstorder.recursion import deep_recursion


def test_calls_that_overlap_leave_the_limit_as_they_found_it():
    before, first, second = sys.getrecursionlimit(), deep_recursion(), deep_recursion()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert sys.getrecursionlimit() > before
    second.__exit__(None, None, None)
    assert sys.getrecursionlimit() == before


def test_a_half_read_stream_does_not_hold_the_limit():
    before = sys.getrecursionlimit()
    document = fo.parse("f(x) = least q < x. x < q * q\nmain = Q_a(f(|w|))")
    for stream in (document.lines(), fo.stream_lowered(document)):
        for _ in stream:
            assert sys.getrecursionlimit() == before

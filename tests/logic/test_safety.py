from symml.logic.parser import parse_goal, parse_program
from symml.logic.safety import can_run_forward, schedule_literals
from symml.logic.terms import Var


def test_schedule_literals_delays_until_inputs_are_bound():
    body = parse_goal("N > 1, not r(X, _), N = count { C : q(X, C) }, p(X)")
    assert schedule_literals(body)[0] == [body[3], body[1], body[2], body[0]]
    assert schedule_literals(body[:3], scope=[Var("X")])[1] == list(body[:3])
    assert schedule_literals(body[:3], [Var("X")])[0] == [body[1], body[2], body[0]]


def test_can_run_forward_requires_body_to_bind_all_variables():
    text = "p(Y) :- Y is X + 1, q(X). p(X) :- X > 1. p(L, L). p(X) :- q(X) ; r."
    assert [*map(can_run_forward, parse_program(text).statements)] == [True, False, False, False]

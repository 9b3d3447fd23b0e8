% Declared operators: a rule interpreter, and propositional logic. Also a clause as a term.
%? is_true(leak_in_kitchen)
%? is_true(X)
%? Who likes wine
%? nnf(~ (p & (q v ~ r)), F)
%? X = (a and b or c), X = or(L, R)
%? step((H :- B)), B = (_, Last)
%? X = a:b:c, X = _:Y, Z = {Y, d}
:- op(800, fx, if).
:- op(700, xfx, then).
:- op(300, xfy, or).
:- op(200, xfy, and).
:- op(700, xfx, [likes, ===>]).
:- op(400, xfy, &).
:- op(500, xfy, v).
:- op(100, fy, ~).

if hall_wet and kitchen_dry then leak_in_bathroom.
if hall_wet and bathroom_dry then problem_in_kitchen.
if window_closed or no_rain then no_water_from_outside.
if problem_in_kitchen and no_water_from_outside then leak_in_kitchen.
fact(hall_wet). fact(bathroom_dry). fact(window_closed).

is_true(P) :- nonvar(P), P = A and B, !, is_true(A), is_true(B).
is_true(P) :- nonvar(P), P = A or B, !, (is_true(A) ; is_true(B)).
is_true(P) :- fact(P).
is_true(P) :- if Condition then P, is_true(Condition).

mary likes wine.
john likes X :- mary likes X.

~ ~ P ===> P.
~ (P & Q) ===> ~ P v ~ Q.
~ (P v Q) ===> ~ P & ~ Q.
nnf(F, N) :- F ===> G, !, nnf(G, N).
nnf(F, N) :- F =.. [Op, A, B], !, nnf(A, X), nnf(B, Y), N =.. [Op, X, Y].
nnf(F, F).

step((grandparent(X, Z) :- parent(X, Y), parent(Y, Z))).

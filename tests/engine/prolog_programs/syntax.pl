% Prolog's syntax as older books and programs write it, and their habits.
%? case(N, X)
%? tautology(implies(and(p, q), p))
%? expand(f(X, g(Y, X)), Flat)

:- use_module(library(lists)).

case(1,X):-X=..[f,a,b].
case(2,X):-(1>2->X=a;2@<a->X=b;X=c).
case(3,X) :- =(X,Y), Y = [a|[]], \+ (X = [] -> true), >=(2,1).
case(4,X) :- findall(Y, member(Y,[1,2]) ; Y = 3, X).
case(5,X) :- X is (5 /\ 3) \/ (1 << 4) xor (64 >> 2) + \ 7.
case(6,X) :- compare(O,1,2), O == <, sort(0, @>=, [1,3,2], X).
case(7,X) :- G = (Y = 1 ; Y = 2), bagof(Y, G, X).
case(8,X) :- maplist(=(z), [A,B]), exclude(\==(z), [A,y,B], X).
case(9,X) :- T = - 1, functor(T, X, _) ; X is - 1 - -1.
case(10,X) :- atom_codes(ab, [C|_]), C =:= 0'a, X = 'it''s'.
case(11,X) :- ( member(X, [1,2,3]), X > 1 | X = none ), !.

tautology(Formula) :- \+ (assign(Formula, [], _, false)).
assign(P, Env, Env, V) :- atom(P), memberchk(P = W, Env), !, V = W.
assign(P, Env, [P = V|Env], V) :- atom(P), !.
assign(and(A,B), E0, E, true) :- assign(A, E0, E1, true), assign(B, E1, E, true).
assign(and(A,B), E0, E, false) :- assign(A, E0, E, false) ; assign(B, E0, E, false).
assign(implies(A,B), E0, E, false) :- assign(A, E0, E1, true), assign(B, E1, E, false).

% A helper with no cut that compares unbound variables.
expand(Term, Variables) :- collect([Term], [], Variables).
collect([], Vs, Vs).
collect([T|Ts], Seen, Vs) :- var(T), !, ( identical_member(T, Seen) -> S = Seen ; S = [T|Seen] ),
    collect(Ts, S, Vs).
collect([T|Ts], Seen, Vs) :- T =.. [_|As], append(As, Ts, All), collect(All, Seen, Vs).
identical_member(X, [Y|Ys]) :- X == Y ; identical_member(X, Ys).

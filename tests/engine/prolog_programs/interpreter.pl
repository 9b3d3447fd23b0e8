% Meta-interpreters: vanilla, with built-ins and negation, with a proof, and over a rule/2 table.
%? solve(ancestor(tom, X))
%? solve(app(X, Y, [1,2]))
%? solve(childless(X))
%? solve(fact(5, F))
%? prove(ancestor(tom, pat), Proof)
%? bounded(ancestor(tom, X), 2)
%? run(fact(4, F)), run(childless(X))
%? holds(both(likes(john, wine), no(likes(john, beer))))
%? demo([likes(X, wine)])
%? findall(X, ancestor(tom, X), Xs)
%? setof(P-Cs, setof(C, parent(P, C), Cs), Families)
%? bagof(C, parent(P, C), Cs)
:- dynamic parent/2, ancestor/2, app/3, childless/1, fact/2.

parent(tom, liz). parent(tom, bob). parent(bob, pat). parent(bob, ann). parent(pat, jim).
ancestor(X, Y) :- parent(X, Y).
ancestor(X, Y) :- parent(X, Z), ancestor(Z, Y).
app([], L, L).
app([H|T], L, [H|R]) :- app(T, L, R).
childless(X) :- parent(_, X), \+ parent(X, _).
fact(0, 1).
fact(N, F) :- N > 0, M is N - 1, fact(M, G), F is N * G.

solve(true) :- !.
solve((A, B)) :- !, solve(A), solve(B).
solve(\+ A) :- !, \+ solve(A).
solve(G) :- builtin(G), !, G.
solve(G) :- clause(G, Body), solve(Body).
builtin(_ is _).
builtin(_ > _).

prove(true, true) :- !.
prove((A, B), (PA, PB)) :- !, prove(A, PA), prove(B, PB).
prove(G, because(G, P)) :- clause(G, B), prove(B, P).

bounded(true, _) :- !.
bounded((A, B), D) :- !, bounded(A, D), bounded(B, D).
bounded(G, D) :- D > 0, E is D - 1, clause(G, B), bounded(B, E).

rule(likes(mary, wine), []).
rule(likes(john, X), [likes(mary, X)]).
demo([]).
demo([G|Gs]) :- rule(G, Body), append(Body, Gs, Next), demo(Next).

run(true) :- !.
run((A, B)) :- !, run(A), run(B).
run(G) :- predicate_property(G, built_in), !, call(G).
run(G) :- clause(G, B), run(B).

holds(both(A, B)) :- holds(A), holds(B).
holds(no(A)) :- \+ holds(A).
holds(likes(X, Y)) :- demo([likes(X, Y)]).

% Prolog as textbooks write it: a search with cut, declared operators, and a meta-interpreter.

:- op(700, xfx, beats).

% queens(N, Qs): Qs has the row of the queen in each column, and none attacks another.
queens(N, Qs) :- numlist(1, N, Rows), place(Rows, [], Qs).

place([], Qs, Qs) :- !.
place(Rows, Placed, Qs) :-
    select(Q, Rows, Others),
    forall(nth1(Distance, Placed, P), abs(Q - P) =\= Distance),
    place(Others, [Q | Placed], Qs).

% There are infinitely many primes, so ask for the first few.
prime(P) :- between(2, inf, P), Root is floor(sqrt(P)), \+ (between(2, Root, D), P mod D =:= 0).

rock beats scissors.
scissors beats paper.
paper beats rock.
loses_twice(X, Z) :- Y beats X, Z beats Y.

% prove(Goal, Facts): Facts are the leaves of a proof of Goal.
prove((A, B), Facts) :- !, prove(A, Left), prove(B, Right), append(Left, Right, Facts).
prove(Goal, Facts) :- clause(Goal, Body), ( Body == true -> Facts = [Goal] ; prove(Body, Facts) ).

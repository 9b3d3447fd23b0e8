% N-queens, in four of the ways that textbooks write it.
%? queens_select(6, Qs)
%? queens_permute(5, Qs)
%? queens_template(S)
%? queens_maplist(5, Qs)
%? findall(Qs, queens_select(6, Qs), All), length(All, N)
%? once(queens_select(8, Qs))

queens_select(N, Qs) :- range(1, N, Ns), place(Ns, [], Qs).
place([], Qs, Qs).
place(Unplaced, Safe, Qs) :-
    pick(Unplaced, Rest, Q), not_attack(Safe, Q), place(Rest, [Q|Safe], Qs).
not_attack(Xs, X) :- not_attack(Xs, X, 1).
not_attack([], _, _) :- !.
not_attack([Y|Ys], X, N) :- X =\= Y+N, X =\= Y-N, N1 is N+1, not_attack(Ys, X, N1).
pick([X|Xs], Xs, X).
pick([Y|Ys], [Y|Zs], X) :- pick(Ys, Zs, X).
range(N, N, [N]) :- !.
range(M, N, [M|Ns]) :- M < N, M1 is M+1, range(M1, N, Ns).

queens_permute(N, Qs) :- numlist(1, N, Ns), permutation(Ns, Qs), safe(Qs).
safe([]).
safe([Q|Qs]) :- safe(Qs), \+ attacks(Q, Qs).
attacks(X, Xs) :- attacks(X, 1, Xs).
attacks(X, N, [Y|Ys]) :- X is Y+N ; X is Y-N.
attacks(X, N, [Y|Ys]) :- N1 is N+1, attacks(X, N1, Ys).

queens_template(S) :- S = [1/Y1, 2/Y2, 3/Y3, 4/Y4], solution(S).
solution([]).
solution([X/Y|Others]) :- solution(Others), member(Y, [1,2,3,4]), no_attack(X/Y, Others).
no_attack(_, []).
no_attack(X/Y, [X1/Y1|Others]) :-
    Y =\= Y1, Y1-Y =\= X1-X, Y1-Y =\= X-X1, no_attack(X/Y, Others).

queens_maplist(N, Qs) :-
    length(Qs, N), maplist(between(1, N), Qs), is_set(Qs),
    forall((nth1(I, Qs, A), nth1(J, Qs, B), I < J), abs(A-B) =\= J-I).

% Quicksort with cut, with if-then-else, with difference lists and with partition/4; other sorts.
%? quicksort([3,1,4,1,5,9,2,6], S)
%? qsort([27,74,17,33,94,18,46,83,65,2], S, [])
%? term_sort([b, f(x), 2, a, g(a,b), 1.5], S)
%? library_sort([5,3,8,1,9,2], S)
%? bubble([4,2,3,1], S)
%? predsort(by_length, [[a,b],[c],[],[d]], S)

quicksort([], []).
quicksort([X|Xs], Sorted) :-
    split(X, Xs, Small, Big), quicksort(Small, Left), quicksort(Big, Right),
    append(Left, [X|Right], Sorted).
split(X, [], [], []).
split(X, [Y|Ys], [Y|Small], Big) :- X > Y, !, split(X, Ys, Small, Big).
split(X, [Y|Ys], Small, [Y|Big]) :- split(X, Ys, Small, Big).

qsort([X|L], R, R0) :- part(L, X, L1, L2), qsort(L2, R1, R0), qsort(L1, R, [X|R1]).
qsort([], R, R).
part([X|L], Y, [X|L1], L2) :- X =< Y, !, part(L, Y, L1, L2).
part([X|L], Y, L1, [X|L2]) :- part(L, Y, L1, L2).
part([], _, [], []).

term_sort([], []).
term_sort([H|T], S) :- divide(T, H, A, B), term_sort(A, SA), term_sort(B, SB), append(SA, [H|SB], S).
divide([], _, [], []).
divide([X|Xs], P, A, B) :-
    (   X @< P -> A = [X|A1], B = B1
    ;   A = A1, B = [X|B1]
    ),
    divide(Xs, P, A1, B1).

library_sort([], []).
library_sort([P|Xs], S) :-
    partition(>(P), Xs, Low, High), maplist(library_sort, [Low, High], [L, H]), append(L, [P|H], S).

bubble(L, S) :- append(Front, [A,B|Rest], L), A > B, !, append(Front, [B,A|Rest], M), bubble(M, S).
bubble(L, L).

by_length(Order, A, B) :- length(A, M), length(B, N), compare(Order, M, N).

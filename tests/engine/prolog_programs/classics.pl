% Programs in the style of the usual Prolog benchmarks, and of an ILP background.
%? numlist(1, 30, L), nrev(L, R)
%? tak(9, 6, 3, A)
%? primes(50, Ps)
%? hanoi(3, a, b, c, Moves)
%? fib(60, F)
%? send_more(Digits)
%? serialise([3, 1, 3, 7], Ranks)
%? density(C, D), D > 100
%? ring_size(d1, N), gteq(N, 3), lteq(X, 2.5)
%? connected(a, X)
%? route(a, d, Path)
%? wins(X)
%? colour_map(Colours)

nrev([], []).
nrev([X|Xs], R) :- nrev(Xs, Ys), concatenate(Ys, [X], R).
concatenate([], L, L).
concatenate([X|Xs], L, [X|R]) :- concatenate(Xs, L, R).

tak(X, Y, Z, A) :- X =< Y, Z = A.
tak(X, Y, Z, A) :-
    X > Y, X1 is X - 1, Y1 is Y - 1, Z1 is Z - 1,
    tak(X1, Y, Z, A1), tak(Y1, Z, X, A2), tak(Z1, X, Y, A3), tak(A1, A2, A3, A).

primes(Limit, Ps) :- integers(2, Limit, Is), sift(Is, Ps).
integers(Low, High, [Low|Rest]) :- Low =< High, !, M is Low + 1, integers(M, High, Rest).
integers(_, _, []).
sift([], []).
sift([I|Is], [I|Ps]) :- remove(I, Is, New), sift(New, Ps).
remove(P, [], []).
remove(P, [I|Is], Nis) :- 0 is I mod P, !, remove(P, Is, Nis).
remove(P, [I|Is], [I|Nis]) :- remove(P, Is, Nis).

hanoi(0, _, _, _, []) :- !.
hanoi(N, A, B, C, Moves) :-
    M is N - 1, hanoi(M, A, C, B, First), hanoi(M, C, B, A, Last), append(First, [A-B|Last], Moves).

:- table fib/2.
fib(0, 1) :- !.
fib(1, 1) :- !.
fib(N, F) :- A is N - 1, B is N - 2, fib(A, FA), fib(B, FB), F is FA + FB.

send_more([S,E,N,D,M,O,R,Y]) :-
    M = 1, column(D, E, 0, Y, C1, [0,2,3,4,5,6,7,8,9], L1), column(N, R, C1, E, C2, L1, L2),
    column(E, O, C2, N, C3, L2, L3), column(S, M, C3, O, M, L3, _).
column(A, B, In, Sum, Out, L0, L) :-
    take(A, L0, L1), take(B, L1, L2), take(Sum, L2, L), T is A + B + In,
    Sum =:= T mod 10, Out is T // 10.
take(X, L, L) :- nonvar(X), !.
take(X, L, R) :- select(X, L, R).

serialise(L, R) :- pair_up(L, R, Ps), arrange(Ps, T), number_tree(T, 1, _).
pair_up([X|L], [Y|R], [pair(X, Y)|Ps]) :- pair_up(L, R, Ps).
pair_up([], [], []).
arrange([X|L], tree(T1, X, T2)) :- divide(L, X, L1, L2), arrange(L1, T1), arrange(L2, T2).
arrange([], void).
divide([X|L], X, L1, L2) :- !, divide(L, X, L1, L2).
divide([X|L], Y, [X|L1], L2) :- before(X, Y), !, divide(L, Y, L1, L2).
divide([X|L], Y, L1, [X|L2]) :- before(Y, X), !, divide(L, Y, L1, L2).
divide([], _, [], []).
before(pair(X, _), pair(Y, _)) :- X < Y.
number_tree(tree(T1, pair(_, N1), T2), N0, N) :-
    number_tree(T1, N0, N1), N2 is N1 + 1, number_tree(T2, N2, N).
number_tree(void, N, N).

density(C, D) :- pop(C, P), area(C, A), D is P * 100 // A.
pop(china, 8250). pop(india, 5863). pop(ussr, 2521). pop(usa, 2119). pop(japan, 1097).
pop(brazil, 1042). pop(italy, 554). pop(france, 525). pop(spain, 352).
area(china, 3380). area(india, 1139). area(ussr, 8708). area(usa, 3609). area(japan, 148).

:- discontiguous ring/2.
ring(d1, [a1, a2, a3]).
ring_size(Drug, N) :- setof(A, Atoms^(ring(Drug, Atoms), member(A, Atoms)), Set), length(Set, N).
gteq(X, Y) :- not(var(X)), not(var(Y)), number(X), number(Y), X >= Y, !.
gteq(X, X) :- not(var(X)), number(X).
lteq(X, Y) :- \+ var(X), \+ var(Y), X =< Y, !.
lteq(X, X) :- number(X).

edge(a, b). edge(b, c). edge(a, c). edge(c, d).
connected(X, Y) :- once(edge(X, Y)).
route(From, To, Path) :- travel(From, To, [From], Reversed), reverse(Reversed, Path).
travel(X, X, Path, Path) :- !.
travel(X, Y, Seen, Path) :- edge(X, Z), \+ memberchk(Z, Seen), travel(Z, Y, [Z|Seen], Path).
wins(X) :- edge(X, Y), ( wins(Y) -> fail ; true ).

colour_map(Cs) :- Cs = [A, B, C], maplist(colour, Cs), maplist([X-Y]>>(X \== Y), [A-B, B-C, A-C]).
colour(red). colour(green). colour(blue).

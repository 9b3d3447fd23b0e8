% Symbolic differentiation: with cuts, without them, and a simplifier that uses univ.
%? d((x+1)*((x^2+2)*(x^3+3)), x, D)
%? d(log(log(x))/x, x, D)
%? derive(3*x*x + sin(x), x, D)
%? d(x*x + 3*x, x, D), simplify(D, S)
%? substitute(x, 2, x*x + f(x, y), T)

d(U+V, X, DU+DV) :- !, d(U, X, DU), d(V, X, DV).
d(U-V, X, DU-DV) :- !, d(U, X, DU), d(V, X, DV).
d(U*V, X, DU*V+U*DV) :- !, d(U, X, DU), d(V, X, DV).
d(U/V, X, (DU*V-U*DV)/(^(V,2))) :- !, d(U, X, DU), d(V, X, DV).
d(^(U,N), X, DU*N*(^(U,N1))) :- !, integer(N), N1 is N-1, d(U, X, DU).
d(-U, X, -DU) :- !, d(U, X, DU).
d(exp(U), X, exp(U)*DU) :- !, d(U, X, DU).
d(log(U), X, DU/U) :- !, d(U, X, DU).
d(X, X, 1) :- !.
d(C, X, 0).

derive(X, X, 1).
derive(C, X, 0) :- atomic(C), C \== X.
derive(U+V, X, A+B) :- derive(U, X, A), derive(V, X, B).
derive(U*V, X, A*V+U*B) :- derive(U, X, A), derive(V, X, B).
derive(sin(U), X, cos(U)*A) :- derive(U, X, A).

simplify(E, E) :- atomic(E), !.
simplify(E, S) :- E =.. [Op, L, R], simplify(L, A), simplify(R, B), rewrite(Op, A, B, S).
rewrite(+, X, 0, X) :- !.
rewrite(+, 0, X, X) :- !.
rewrite(*, _, 0, 0) :- !.
rewrite(*, 0, _, 0) :- !.
rewrite(*, X, 1, X) :- !.
rewrite(*, 1, X, X) :- !.
rewrite(Op, X, Y, Z) :- T =.. [Op, X, Y], (number(X), number(Y) -> Z is T ; Z = T).

substitute(Old, New, Term, New) :- Term == Old, !.
substitute(_, _, Term, Term) :- \+ compound(Term), !.
substitute(Old, New, Term, Result) :-
    functor(Term, F, N), functor(Result, F, N), substitute(N, Old, New, Term, Result).
substitute(0, _, _, _, _) :- !.
substitute(N, Old, New, Term, Result) :-
    arg(N, Term, A), substitute(Old, New, A, B), arg(N, Result, B),
    M is N - 1, substitute(M, Old, New, Term, Result).

% The zebra puzzle: with member/2 alone, and with a cut and helper predicates of its own.
%? zebra(Owner)
%? first_street(Houses)

zebra(Owner) :- street(Houses), member(h(_, Owner, zebra, _, _), Houses).
first_street(Houses) :- street(Houses), owns(h(_, _, zebra, water, _), Houses), !.
first_street(Houses) :- street(Houses), !.

street(Hs) :-
    Hs = [h(_, norwegian, _, _, _), _, h(_, _, _, milk, _), _, _],
    owns(h(red, english, _, _, _), Hs),
    owns(h(_, spanish, dog, _, _), Hs),
    owns(h(green, _, _, coffee, _), Hs),
    owns(h(_, ukrainian, _, tea, _), Hs),
    right_of(h(green, _, _, _, _), h(ivory, _, _, _, _), Hs),
    owns(h(_, _, snails, _, winston), Hs),
    owns(h(yellow, _, _, _, kools), Hs),
    next_to(h(_, _, _, _, chesterfield), h(_, _, fox, _, _), Hs),
    next_to(h(_, _, _, _, kools), h(_, _, horse, _, _), Hs),
    owns(h(_, _, _, juice, lucky), Hs),
    owns(h(_, japanese, _, _, parliament), Hs),
    next_to(h(_, norwegian, _, _, _), h(blue, _, _, _, _), Hs).

owns(X, [X|_]).
owns(X, [_|Xs]) :- owns(X, Xs).
right_of(A, B, [B, A|_]).
right_of(A, B, [_|Hs]) :- right_of(A, B, Hs).
next_to(A, B, Hs) :- right_of(A, B, Hs) ; right_of(B, A, Hs).

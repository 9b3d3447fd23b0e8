% Operations that a learned program may call. Their directions and types are inferred.
first([X | _], X).
rest([_ | Rest], Rest).
empty([]).
sum(A, B, C) :- C is A + B.
at_least(A, B) :- A >= B.

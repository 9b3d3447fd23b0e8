% Operations that a learned program may call. Their directions and types are inferred.
first([X | _], X).
rest([_ | Rest], Rest).
empty([]).
sum(A, B, C) :- C is A + B.
at_least(A, B) :- A >= B.
pos(largest([4], 4)).
pos(largest([2, 7], 7)).
pos(largest([9, 5], 9)).
pos(largest([3, 8, 6], 8)).
pos(largest([1, 0, 12], 12)).
pos(largest([15, 2, 11], 15)).
pos(largest([6, 6, 3, 5], 6)).
pos(largest([7, 1, 10, 4], 10)).
pos(largest([8, 3, 13, 2, 14], 14)).
pos(largest([5, 16, 9, 11, 2, 4], 16)).
neg(largest([2, 7], 2)).
neg(largest([3, 8, 6], 6)).
neg(largest([5, 1], 6)).

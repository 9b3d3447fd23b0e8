% Grammar rules: sentences with parse trees, and an evaluator of character codes.
%? phrase(sentence(T), [the, dog, sees, a, cat])
%? length(S, 3), phrase(sentence(_), S)
%? atom_codes('12+3*4', Cs), phrase(expr(V), Cs)
%? phrase((greeting, anything), [hello, big, world], Rest)

sentence(s(NP, VP)) --> noun_phrase(NP), verb_phrase(VP).
noun_phrase(np(D, N)) --> [D], { member(D, [the, a]) }, noun(N).
verb_phrase(vp(V, NP)) --> [V], { V = sees }, noun_phrase(NP).
verb_phrase(vp(sleeps)) --> [sleeps].
noun(dog) --> [dog].
noun(cat) --> [cat].
greeting --> [hello] | [hi], \+ [there].
anything --> [].
anything --> [_], anything.

expr(V) --> term(A), ( "+" -> expr(B), { V is A + B } ; { V = A } ).
term(V) --> digits(Ds), { number_codes(A, Ds) }, ( "*", !, term(B), { V is A * B } ; { V = A } ).
digits([D|Ds]) --> digit(D), !, ( digits(Ds) -> [] ; { Ds = [] } ).
digit(D) --> [D], { D >= 0'0, D =< 0'9 }.

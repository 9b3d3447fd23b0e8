% The built-ins that depend on order and are written in the language, with SWI-Prolog's meaning.
% Names that end in `_` are private. Those not defined here are in builtins.py.

% The control constructs of a goal that is only known at run time. `Cut` counts choice points.
call_(Goal, _) :- var(Goal), !, unbound_.
call_((A, B), Cut) :- !, call_(A, Cut), call_(B, Cut).
call_((Either ; Else), Cut) :- nonvar(Either), Either = (If -> Then), !,
    (call(If) -> call_(Then, Cut) ; call_(Else, Cut)).
call_((A ; B), Cut) :- !, (call_(A, Cut) ; call_(B, Cut)).
call_((If -> Then), Cut) :- !, (call(If) -> call_(Then, Cut)).
call_(!, Cut) :- !, cut_to_(Cut).
call_(Goal, _) :- call(Goal).

'not'(Goal) :- not call(Goal).
'\\+'(Goal) :- not call(Goal).
once(Goal) :- call(Goal), !.
ignore(Goal) :- (call(Goal) -> true ; true).
forall(If, Then) :- not (call(If), not call(Then)).
'^'(_, Goal) :- call(Goal).

% Lambda expressions, `Parameters >> Body`, which are copied before each call.
'>>'(Ps, Body, A) :- apply_lambda_(Ps, Body, [A]).
'>>'(Ps, Body, A, B) :- apply_lambda_(Ps, Body, [A, B]).
'>>'(Ps, Body, A, B, C) :- apply_lambda_(Ps, Body, [A, B, C]).
'>>'(Ps, Body, A, B, C, D) :- apply_lambda_(Ps, Body, [A, B, C, D]).
apply_lambda_(Ps, Body, Args) :-
    copy_term(Ps - Body, Copy - Goal), (Ps = Free / _ -> Copy = Free / List ; List = Copy),
    append(List, Extra, Args), Call =.. [call, Goal | Extra], call(Call).

phrase(Body, List) :- phrase(Body, List, []).
phrase(Body, _, _) :- var(Body), !, unbound_.
phrase((A, B), List, Rest) :- !, phrase(A, List, Middle), phrase(B, Middle, Rest).
phrase((A ; B), List, Rest) :- !, (phrase(A, List, Rest) ; phrase(B, List, Rest)).
phrase(Items, List, Rest) :- is_list(Items), !, list_(List), append(Items, Rest, List).
phrase(Body, List, Rest) :- list_(List), call(Body, List, Rest).

% A procedural predicate that is declared with `:- table`.
call_memoized_(Table, Key, Goal) :-
    (   recall_(Table, Key, Answers) -> true
    ;   findall(Key, Goal, Found), memoize_(Table, Key, Found, Answers)
    ),
    member(Key, Answers).

% Collecting solutions.
findall(Template, Goal, List) :- findall(Template, Goal, List, []).
findall(Template, Goal, List, Tail) :-
    new_bag_(Bag), (call(Goal), add_solution_(Bag, Template) ; bag_list_(Bag, Tail, List)).
bagof(Template, Goal, List) :-
    strip_existential_(Goal, Template, Inner, Bound),
    term_variables(Bound, Hidden), term_variables(Hidden - Inner, All), append(Hidden, Free, All),
    findall(Free - Template, Inner, Pairs), share_variables_(Pairs, _), keysort(Pairs, Sorted),
    select_group_(Sorted, Free, List).
setof(Template, Goal, Set) :- bagof(Template, Goal, List), sort(List, Set).
strip_existential_(Goal, Bound, Inner, AllBound) :-
    (   nonvar(Goal), Goal = Variables ^ Rest
    ->  strip_existential_(Rest, Variables - Bound, Inner, AllBound)
    ;   Inner = Goal, AllBound = Bound
    ).
% Keys that differ only by their variables are made identical, so that they sort together.
share_variables_([], _).
share_variables_([Key - _ | Pairs], Shared) :-
    term_variables(Key, Variables), append(Variables, _, Shared), share_variables_(Pairs, Shared).
select_group_([Key - Value | Pairs], Free, List) :-
    take_group_(Pairs, Key, Values, Rest),
    (Free = Key, List = [Value | Values] ; select_group_(Rest, Free, List)).
take_group_([Other - Value | Pairs], Key, [Value | Values], Rest) :-
    Other == Key, !, take_group_(Pairs, Key, Values, Rest).
take_group_(Rest, _, [], Rest).

aggregate_all(Spec, _, _) :- var(Spec), !, unbound_.
aggregate_all(count, Goal, Count) :- !, findall(x, Goal, List), length(List, Count).
aggregate_all(count(_), Goal, Count) :- !, aggregate_all(count, Goal, Count).
aggregate_all(sum(X), Goal, Sum) :- !, findall(X, Goal, List), sum_list(List, Sum).
aggregate_all(bag(X), Goal, List) :- !, findall(X, Goal, List).
aggregate_all(set(X), Goal, Set) :- !, findall(X, Goal, List), sort(List, Set).
aggregate_all(max(X), Goal, Max) :- !, aggregate_all(max(X, x), Goal, max(Max, _)).
aggregate_all(min(X), Goal, Min) :- !, aggregate_all(min(X, x), Goal, min(Min, _)).
aggregate_all(max(X, Witness), Goal, Max) :- !, find_best_(max, @>=, X, Witness, Goal, Max).
aggregate_all(min(X, Witness), Goal, Min) :- !, find_best_(min, @=<, X, Witness, Goal, Min).
aggregate_all(Spec, _, _) :- type_error_(Spec, 'count, sum, max, min, bag or set').
find_best_(Name, Order, X, Witness, Goal, Best) :-
    findall(Value - Witness, (Goal, (atom(X) -> Value = X ; Value is X)), Pairs),
    sort(1, Order, Pairs, [BestValue - BestWitness | _]), Best =.. [Name, BestValue, BestWitness].

% Terms.
arg(N, Term, Argument) :- var(N), !, arity_(Term, Arity), between(1, Arity, N),
    argument_(N, Term, Argument).
arg(N, Term, Argument) :- argument_(N, Term, Argument).
compare(Order, A, B) :- order_(A, B, Order).
char_code(Char, Code) :- (var(Char) -> character_(Code, Char) ; code_(Char, Code)).
atom_codes(Atom, Codes) :-
    (   var(Atom) -> proper_list_(Codes), character_codes_(Chars, Codes), atom_chars(Atom, Chars)
    ;   atom_chars(Atom, Chars), character_codes_(Chars, Codes)
    ).
number_codes(Number, Codes) :-
    (   ground(Codes) -> atom_codes(Atom, Codes), parse_number_(Atom, Number)
    ;   atom_codes(Number, Codes)
    ).
number_chars(Number, Chars) :-
    (   ground(Chars) -> atom_chars(Atom, Chars), parse_number_(Atom, Number)
    ;   atom_chars(Number, Chars)
    ).
character_codes_([], []).
character_codes_([Char | Chars], [Code | Codes]) :-
    char_code(Char, Code), character_codes_(Chars, Codes).
parse_number_(Atom, Number) :- (atom_number(Atom, N) -> Number = N ; type_error_(Atom, 'a number')).
plus(A, B, Sum) :-
    integer_(A), integer_(B), integer_(Sum),
    (var(A) -> A is Sum - B ; var(B) -> B is Sum - A ; Sum is A + B).

% Lists.
maplist(Goal, As) :- maplist_(As, Goal).
maplist(Goal, As, Bs) :- maplist_(As, Bs, Goal).
maplist(Goal, As, Bs, Cs) :- maplist_(As, Bs, Cs, Goal).
maplist(Goal, As, Bs, Cs, Ds) :- maplist_(As, Bs, Cs, Ds, Goal).
maplist_([], _).
maplist_([A | As], G) :- call(G, A), maplist_(As, G).
maplist_([], [], _).
maplist_([A | As], [B | Bs], G) :- call(G, A, B), maplist_(As, Bs, G).
maplist_([], [], [], _).
maplist_([A | As], [B | Bs], [C | Cs], G) :- call(G, A, B, C), maplist_(As, Bs, Cs, G).
maplist_([], [], [], [], _).
maplist_([A | As], [B | Bs], [C | Cs], [D | Ds], G) :-
    call(G, A, B, C, D), maplist_(As, Bs, Cs, Ds, G).
foldl(_, [], V, V).
foldl(G, [A | As], V0, V) :- call(G, A, V0, V1), foldl(G, As, V1, V).
foldl(_, [], [], V, V).
foldl(G, [A | As], [B | Bs], V0, V) :- call(G, A, B, V0, V1), foldl(G, As, Bs, V1, V).
foldl(_, [], [], [], V, V).
foldl(G, [A | As], [B | Bs], [C | Cs], V0, V) :-
    call(G, A, B, C, V0, V1), foldl(G, As, Bs, Cs, V1, V).
include(Goal, List, Included) :- partition(Goal, List, Included, _).
exclude(Goal, List, Excluded) :- partition(Goal, List, _, Excluded).
partition(_, [], [], []).
partition(Goal, [X | Xs], In, Out) :-
    (call(Goal, X) -> In = [X | In1], Out = Out1 ; In = In1, Out = [X | Out1]),
    partition(Goal, Xs, In1, Out1).

predsort(Goal, List, Sorted) :- length(List, N), merge_sort_(N, Goal, List, _, Result), !,
    Sorted = Result.
merge_sort_(0, _, Rest, Rest, []) :- !.
merge_sort_(1, _, [X | Rest], Rest, [X]) :- !.
merge_sort_(N, Goal, List, Rest, Sorted) :-
    Half is N // 2, Other is N - Half,
    merge_sort_(Half, Goal, List, Middle, As), merge_sort_(Other, Goal, Middle, Rest, Bs),
    merge_(As, Bs, Goal, Sorted).
merge_([], Bs, _, Bs) :- !.
merge_(As, [], _, As) :- !.
merge_([A | As], [B | Bs], Goal, Merged) :- call(Goal, Order, A, B), !,
    (   Order = (<) -> Merged = [A | Rest], merge_(As, [B | Bs], Goal, Rest)
    ;   Order = (>) -> Merged = [B | Rest], merge_([A | As], Bs, Goal, Rest)
    ;   Order = (=) -> merge_([A | As], Bs, Goal, Merged)
    ).

max_member(Max, List) :- sort(0, @>=, List, [First | _]), Max = First.
min_member(Min, List) :- sort(0, @=<, List, [First | _]), Min = First.
is_set(List) :- is_list(List), sort(List, Set), same_length(List, Set).
same_length([], []).
same_length([_ | As], [_ | Bs]) :- same_length(As, Bs).
selectchk(X, List, Rest) :- select(X, List, Result), !, Rest = Result.
select(X, [X | T], Y, [Y | T]).
select(X, [H | T], Y, [H | R]) :- select(X, T, Y, R).
nth0(I, List, X, Rest) :- select_nth_(0, I, List, X, Rest).
nth1(I, List, X, Rest) :- select_nth_(1, I, List, X, Rest).
select_nth_(J, I, List, X, Rest) :- natural_(I),
    (nonvar(I), I < J -> type_error_(I, 'an index') ; true), select_at_(List, J, I, X, Rest).
select_at_([X | Rest], I, I, X, Rest).
select_at_([H | T], J, I, X, [H | Rest]) :-
    (var(I) -> true ; J < I), K is J + 1, select_at_(T, K, I, X, Rest).
pairs_keys_values([], [], []).
pairs_keys_values([K - V | Pairs], [K | Ks], [V | Vs]) :- pairs_keys_values(Pairs, Ks, Vs).
pairs_keys(Pairs, Keys) :- pairs_keys_values(Pairs, Keys, _).
pairs_values(Pairs, Values) :- pairs_keys_values(Pairs, _, Values).

list_to_ord_set(List, Set) :- sort(List, Set).
ord_union(As, Bs, Union) :- proper_list_(As), append(As, Bs, All), sort(All, Union).
ord_memberchk(X, [Y | Ys]) :- (X == Y -> true ; X @> Y, ord_memberchk(X, Ys)).
ord_subset(As, Bs) :- ord_subtract(As, Bs, []).
ord_subtract([], _, []) :- !.
ord_subtract(As, [], As) :- !.
ord_subtract([A | As], [B | Bs], Rest) :-
    (   A == B -> ord_subtract(As, Bs, Rest)
    ;   A @< B -> Rest = [A | Others], ord_subtract(As, [B | Bs], Others)
    ;   ord_subtract([A | As], Bs, Rest)
    ).

% Helpers of the order-free library (standard_library.py), without conversion to its terms.
free_(Term) :- not ground(Term).
ground_(Term) :- ground(Term).
absent_(X, List) :- not memberchk(X, List).

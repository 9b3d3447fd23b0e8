% Run a goal once on the global facts and, while it runs, those of one observation.
symml_judging(This, Goal) :-
    (   nonvar(This), \+ symml_observation(This, _) -> Facts = []
    ;   symml_observation(This, Facts)
    ),
    (   Facts == [] -> system:once(user:Goal)
    ;   snapshot((abolish_all_tables, apply:maplist(user:symml_assume, Facts), user:Goal)),
        abolish_all_tables
    ).
symml_assume(Fact) :- system:assertz(user:Fact).

% The score, and the Points-Name pair of each of the named rules that holds.
symml_score(Rules, Names, This, Score, Pairs) :-
    system:findall(P-N, (lists:member(N, Names), system:once(call(user:Rules, This, P, N))), Pairs),
    system:findall(P, lists:member(P-_, Pairs), Points),
    lists:sum_list(Points, Score).

% The first rule that adds most in a direction (1, -1, or 0 for either), or else start.
symml_leading_rule([_ | Pairs], Direction, Rule) :-
    apply:foldl(user:symml_heavier(Direction), Pairs, 0-start, _-Rule).
symml_heavier(Direction, Points-Name, Most-Leader, Next) :-
    ( Direction =:= 0 -> Weight is abs(Points) ; Weight is Points * Direction ),
    ( Weight > Most -> Next = Weight-Name ; Next = Most-Leader ).

% The whole seconds since 1970 of an ISO date.
symml_seconds(Date, Seconds) :-
    (   atom(Date), symml_instant(Date, _, Stamp) -> Seconds is floor(Stamp)
    ;   system:throw(error(type_error(iso_date, Date), _))
    ).

% Bind the keys of each group that has members, unless the caller has given them.
symml_groups(Keys, Goal) :- ( ground(Keys) -> true ; symml_nonempty_groups(Keys, Goal) ).

% Bind the keys of each group that has members.
symml_nonempty_groups(Keys, Goal) :-
    system:findall(Keys, user:Goal, All), system:sort(All, Groups), lists:member(Keys, Groups).

% The item with the least or greatest cost. Of several, the first in the standard order.
symml_select(Function, Cost, Item, Goal, Result) :-
    symml_aggregate(Function, [Cost], Goal, Best),
    symml_aggregate(list, [Item], (Goal, symml_same(Cost, Best)), [First | _]),
    symml_same(Result, First).

% An aggregate ranges over distinct tuples, and all but count take the first term of each.
symml_aggregate(Function, Terms, Goal, Result) :-
    system:findall(Tuple, user:(Goal, apply:maplist(user:symml_plain, Terms, Tuple)), All),
    system:sort(All, Tuples),
    system:findall(First, lists:member([First | _], Tuples), Values),
    symml_total(Function, Values, Total),
    symml_same(Result, Total).
symml_total(count, Values, N) :- system:length(Values, N).
symml_total(list, Values, Values).
symml_total(min, [First | Rest], Least) :- apply:foldl(user:symml_better(<), Rest, First, Least).
symml_total(max, [First | Rest], Most) :- apply:foldl(user:symml_better(>=), Rest, First, Most).
symml_total(sum, Values, Sum) :-
    system:findall(R, (lists:member(V, Values), R is rational(V)), Exact),
    lists:sum_list(Exact, Total),
    ( integer(Total) -> Sum = Total ; symml_is(Sum, float(Total)) ).
symml_total(mean, Values, Mean) :-
    symml_total(sum, Values, Sum), system:length(Values, N), N > 0, symml_is(Mean, Sum / N).
symml_better(Op, New, Old, Best) :-
    Test =.. [Op, New, Old], ( symml_ordered(Test) -> Best = New ; Best = Old ).

% The sum of a list. A whole result is an integer.
symml_sum_list(List, Sum) :- lists:sum_list(List, Total), symml_is(Sum, Total).

% Call a goal whose facts may spell a whole number as 1 or as 1.0.
symml_by_value(Goal) :-
    Goal =.. [Name | Args], apply:maplist(user:symml_spelling, Args, Spelt), Call =.. [Name | Spelt],
    call(Call).
symml_spelling(X, Y) :-
    (   number(X), X =:= truncate(X) -> ( Y is truncate(X) ; Y is float(X), Y =:= X )
    ;   Y = X
    ).

% The number that a symbol spells, or the reverse. A whole result is an integer.
symml_atom_number(Symbol, Number) :-
    (   var(Symbol) -> system:atom_number(Symbol, Number)
    ;   system:atom_number(Symbol, Value), symml_is(Number, Value)
    ).

% The whole years from one date to another, ignoring the time of day.
symml_years_between(From, To, Years) :-
    symml_date_parts(From, Y0, M0, D0), symml_date_parts(To, Y, M, D),
    symml_is(Years, ((Y - Y0) * 10000 + (M - M0) * 100 + D - D0) // 10000).

% The same day some months later, or the last day of that month if it is shorter.
symml_add_months(Date, Count, Later) :-
    symml_date_parts(Date, Y, M, D), Month is M + Count,
    symml_day_number(Y, M, D, Start), symml_day_number(Y, Month, D, SameDay),
    Next is Month + 1, symml_day_number(Y, Next, 0, LastDay),
    symml_date_is(Later, Date + (min(SameDay, LastDay) - Start)).

% The year, month and day of a date, or the reverse.
symml_date_parts(Date, Y, M, D) :-
    (   var(Date)
    ->  symml_day_number(Y, M, D, Days), symml_date_is(Date, '1970-01-01' + Days)
    ;   true
    ),
    system:atomic_list_concat([Year, Month, Rest | _], -, Date), system:sub_atom(Rest, 0, 2, _, Day),
    apply:maplist(system:atom_number, [Year, Month, Day], Parts), Parts = [Y, M, D].

% The days since 1970. A month or a day outside its range carries over.
symml_day_number(Y, M, D, Days) :-
    Year is Y + (M - 1) div 12, Month is (M - 1) mod 12 + 1,
    system:date_time_stamp(date(Year, Month, 1, 0, 0, 0, 0, -, -), Stamp),
    Days is round(Stamp / 86400) + D - 1.

% Compare the values of two expressions, which may be dates.
symml_date_compare(Test) :-
    Test =.. [Op, A, B], symml_date_is(X, A), symml_date_is(Y, B),
    Values =.. [Op, X, Y], symml_ordered(Values).

% Evaluate an expression in which ISO dates are subtracted, or moved by a number of days.
symml_date_is(Result, Expression) :-
    (   compound(Expression)
    ->  Expression =.. [Name | Parts], apply:maplist(user:symml_date_is, Values, Parts),
        Call =.. [Name | Values]
    ;   Call = Expression
    ),
    ( symml_date_value(Call, Value) -> Result = Value ; symml_is(Result, Call) ).
symml_date_value(Date, Date) :- symml_date_stamp(Date, _).
symml_date_value(A - B, Days) :-
    symml_date_stamp(A, End), symml_date_stamp(B, Start), symml_is(Days, (End - Start) / 86400).
symml_date_value(A - N, Date) :- number(N), symml_date_shift(A, -N, Date).
symml_date_value(A + B, Date) :-
    ( number(B) -> symml_date_shift(A, B, Date) ; number(A), symml_date_shift(B, A, Date) ).
symml_date_value(min(A, B), Date) :-
    atom(A), ( symml_ordered(A =< B) -> First = A ; First = B ), symml_date_shift(First, 0, Date).
symml_date_value(max(A, B), Date) :-
    atom(A), ( symml_ordered(A >= B) -> Last = A ; Last = B ), symml_date_shift(Last, 0, Date).
symml_date_stamp(Date, Stamp) :- atom(Date), symml_instant(Date, _, Stamp).
symml_date_shift(Date, Days, Later) :-
    atom(Date), symml_instant(Date, iso_date, Start), Stamp is Start + Days * 86400,
    system:stamp_date_time(Stamp, DateTime, 0),
    (   Stamp =\= floor(Stamp) -> Format = '%F %T.%6f'
    ;   floor(Stamp) mod 86400 =\= 0 -> Format = '%F %T'
    ;   Format = '%F'
    ),
    system:format_time(atom(Later), Format, DateTime).

% Compare two numbers by value, two ISO dates by time, or two other symbols as text.
symml_ordered(Test) :-
    Test =.. [Op, A, B],
    (   atom(A), atom(B)
    ->  symml_order_key(A, Kind, KeyA), symml_order_key(B, KindB, KeyB),
        ( Kind == KindB -> true ; system:throw(error(type_error(Kind, B), context(Test, _))) ),
        system:compare(Order, KeyA, KeyB),
        lists:nth0(Index, [<, =, >], Order),
        call(Op, Index, 1)
    ;   call(Test)
    ).
symml_order_key(Symbol, Kind, Key) :-
    (   system:sub_atom(Symbol, 7, 1, _, -), symml_instant(Symbol, Kind, Key) -> true
    ;   symml_other_date(Symbol) -> system:throw(error(type_error(iso_date, Symbol), _))
    ;   Kind = text, Key = Symbol
    ).
symml_other_date(Symbol) :-
    symml_shape(Symbol, Shape), system:split_string(Shape, "-/.", "", [A, B, C]),
    (   A == "9999" -> lists:memberchk(B - C, ["9" - "9", "9" - "99", "99" - "9"])
    ;   C == "9999", lists:memberchk(A, ["9", "99"]), system:atom_length(B, Length), Length =< 3
    ).

% The seconds since 1970 of an ISO date, and whether it has a zone.
symml_instant(Symbol, Kind, Stamp) :-
    symml_shape(Symbol, Shape), lists:append(`9999-99-99`, Time, Shape),
    lists:subtract(Time, `9:.T `, Zone), lists:memberchk(Zone, [``, `Z`, `+`, `-`]),
    ( Zone == [] -> Kind = iso_date ; Kind = zoned_time ),
    ( Time == [] -> Ending = 'T00:00:00Z' ; Zone == [] -> Ending = 'Z' ; Ending = '' ),
    system:atomic_list_concat(Parts, ' ', Symbol), system:atomic_list_concat(Parts, 'T', Text),
    system:atom_concat(Text, Ending, Instant), user:parse_time(Instant, iso_8601, Stamp).
symml_shape(Symbol, Shape) :-
    system:atom_codes(Symbol, Codes),
    system:findall(S, (lists:member(C, Codes), ( C >= 0'0, C =< 0'9 -> S = 0'9 ; S = C )), Shape).

% Compare the values of two expressions.
symml_compare(Test) :- Test =.. [Op, A, B], symml_is(X, A), symml_is(Y, B), call(Op, X, Y).

% Evaluate an expression. Each whole result is an integer, so sqrt(16) mod 3 has a value.
symml_is(Result, Expression) :-
    (   compound(Expression)
    ->  Expression =.. [Name | Parts], apply:maplist(user:symml_is, Values, Parts),
        Call =.. [Name | Values]
    ;   Call = Expression
    ),
    X is Call, symml_plain(X, Y), symml_same(Result, Y).

% A whole float as an integer.
symml_plain(X, Y) :- ( float(X), abs(X) < 2**53, X =:= truncate(X) -> Y is truncate(X) ; Y = X ).

% No part of a term is a missing value, which would join with nothing.
symml_complete(Term) :-
    (   compound(Term)
    ->  Term \== missing(), \+ (system:arg(_, Term, Part), \+ symml_complete(Part))
    ;   true
    ).

% The value is one of those listed.
symml_among(Value, Values) :- lists:member(Listed, Values), symml_same(Value, Listed), !.

% Unify, with 1 equal to 1.0.
symml_same(A, B) :- ( number(A), number(B) -> A =:= B ; A = B ).

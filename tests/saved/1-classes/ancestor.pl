% An invented family of five generations.
parent(ada, ben). parent(ada, cleo). parent(abe, ben). parent(abe, cleo).
parent(ben, dora). parent(ben, eli). parent(cleo, finn).
parent(dora, gus). parent(eli, hana). parent(finn, ivy). parent(finn, jon).
parent(gus, kim). parent(ivy, leo).

female(ada). female(cleo). female(dora). female(hana). female(ivy). female(kim).
male(abe). male(ben). male(eli). male(finn). male(gus). male(jon). male(leo).
% Some of the pairs for which ancestor holds, and some for which it does not.
pos(ancestor(ada, ben)). pos(ancestor(finn, ivy)). pos(ancestor(dora, gus)).
pos(ancestor(abe, finn)). pos(ancestor(ben, hana)). pos(ancestor(dora, kim)).
pos(ancestor(ada, gus)). pos(ancestor(cleo, leo)). pos(ancestor(abe, jon)).
pos(ancestor(ben, kim)). pos(ancestor(ada, leo)). pos(ancestor(eli, hana)).

neg(ancestor(ben, ada)). neg(ancestor(ben, cleo)). neg(ancestor(ada, abe)).
neg(ancestor(ben, finn)). neg(ancestor(cleo, gus)). neg(ancestor(dora, hana)).
neg(ancestor(ben, leo)). neg(ancestor(cleo, kim)). neg(ancestor(eli, kim)).
neg(ancestor(finn, gus)). neg(ancestor(kim, dora)). neg(ancestor(jon, leo)).
neg(ancestor(cleo, dora)). neg(ancestor(ivy, ivy)). neg(ancestor(gus, leo)).

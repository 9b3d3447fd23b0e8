% An invented family of five generations.
parent(ada, ben). parent(ada, cleo). parent(abe, ben). parent(abe, cleo).
parent(ben, dora). parent(ben, eli). parent(cleo, finn).
parent(dora, gus). parent(eli, hana). parent(finn, ivy). parent(finn, jon).
parent(gus, kim). parent(ivy, leo).

female(ada). female(cleo). female(dora). female(hana). female(ivy). female(kim).
male(abe). male(ben). male(eli). male(finn). male(gus). male(jon). male(leo).
